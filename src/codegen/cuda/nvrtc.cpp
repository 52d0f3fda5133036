#include "codegen/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"

namespace modelc::codegen::cuda {
namespace {

constexpr std::array kNvrtcNames{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2",
                                 "/usr/local/cuda/lib64/libnvrtc.so"};

// Calls one of NVRTC's functions, which all return 0 on success. The arguments must have its exact types.
template <typename... Arguments>
int try_nvrtc(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  if (function == nullptr) fail("the installed NVRTC is too old: it lacks {}", name);
  return function(arguments...);
}

template <typename... Arguments>
void call_nvrtc(void* library, const char* name, Arguments... arguments) {
  if (const int status = try_nvrtc(library, name, arguments...); status != 0)
    fail("{} failed with error {}", name, status);
}

std::vector<int> supported_architectures(void* library) {
  int count = 0;
  call_nvrtc(library, "nvrtcGetNumSupportedArchs", &count);
  std::vector<int> numbers(count);
  call_nvrtc(library, "nvrtcGetSupportedArchs", numbers.data());
  return numbers;
}

// `getter` has a sibling that gives the size.
std::string program_output(void* library, void* program, const std::string& getter) {
  size_t size = 0;
  call_nvrtc(library, (getter + "Size").c_str(), program, &size);
  std::string output(size, '\0');
  if (size > 0) call_nvrtc(library, getter.c_str(), program, output.data());
  return output;
}

}  // namespace

Nvrtc::Nvrtc(const Architecture& architecture) : architecture_(architecture) {
  std::string known;
  for (const char* name : kNvrtcNames) {
    library_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library_ == nullptr) continue;
    const std::vector<int> numbers = supported_architectures(library_);
    if (std::ranges::count(numbers, architecture.number) > 0) return;
    if (!known.empty()) continue;
    for (const int number : numbers) known += fmt::format(" sm_{}", number);
  }
  if (known.empty()) {
    fail(
        "compiling for CUDA needs NVRTC, and libnvrtc.so was not found: install the CUDA toolkit, or put the library's "
        "folder on LD_LIBRARY_PATH");
  }
  fail("the installed NVRTC cannot build for {}; it has{}", architecture.name(), known);
}

artifact::CudaModule Nvrtc::build(const std::string& source, bool is_specific) const {
  if (!is_specific) return build_for(source, architecture_.name());
  return {build_for(source, architecture_.name() + "a").cubin,
          build_for(source, fmt::format("compute_{}", architecture_.number)).ptx};
}

artifact::CudaModule Nvrtc::build_for(const std::string& source, const std::string& architecture) const {
  void* program = nullptr;
  const char* const* const no_headers = nullptr;
  call_nvrtc(library_, "nvrtcCreateProgram", &program, source.c_str(), "kernels.cu", 0, no_headers, no_headers);
  const auto destroy = [this](void** handle) { try_nvrtc(library_, "nvrtcDestroyProgram", handle); };
  const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);

  const std::string target = "--gpu-architecture=" + architecture;
  const std::array flags{target.c_str(), "--std=c++17", "--device-as-default-execution-space", "--disable-warnings"};
  if (try_nvrtc(library_, "nvrtcCompileProgram", program, static_cast<int>(flags.size()), flags.data()) != 0) {
    constexpr size_t kLongestLog = 2000;
    const std::string log = program_output(library_, program, "nvrtcGetProgramLog");
    fail("NVRTC could not build the kernels:\n{}", log.substr(0, std::min(log.find('\0'), kLongestLog)));
  }
  return {program_output(library_, program, "nvrtcGetCUBIN"), program_output(library_, program, "nvrtcGetPTX")};
}

}  // namespace modelc::codegen::cuda
