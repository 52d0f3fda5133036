#include "codegen/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <vector>

#include "base/error.h"

namespace modelc::codegen::cuda {
namespace {

// Newest first. Every release from 11.2 to 11.8 has the same name.
constexpr std::array kNvrtcNames{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};

bool is_release(const std::string& choice) {
  return !choice.empty() && choice.size() <= 2 && choice.find_first_not_of("0123456789") == std::string::npos;
}

// What to give dlopen(), in order.
std::vector<std::string> nvrtc_candidates(const std::string& choice) {
  std::vector<std::string> paths(kNvrtcNames.begin(), kNvrtcNames.end());
  if (choice.empty() || is_release(choice)) {
    paths.emplace_back("/usr/local/cuda/lib64/libnvrtc.so");
    if (!choice.empty()) paths.push_back(fmt::format("/usr/local/cuda-{}/lib64/libnvrtc.so", choice));
    return paths;
  }
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(choice, error);
  if (!std::filesystem::exists(path, error)) {
    fail("--nvrtc takes a release such as 12, a libnvrtc.so or its folder, and there is no {}", quote(choice));
  }
  if (!std::filesystem::is_directory(path, error)) return {path};
  for (std::string& name : paths) name = path / name;
  return paths;
}

// Calls one of NVRTC's functions, which all return 0 on success. The arguments must have its exact types.
template <typename... Arguments>
int try_nvrtc(void* library, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
  if (function == nullptr) fail("the library is not NVRTC, or is older than 11.2: it lacks {}", name);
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

artifact::CudaVersion nvrtc_version(void* library) {
  int release = 0;
  int update = 0;
  call_nvrtc(library, "nvrtcVersion", &release, &update);
  return {1000 * release + 10 * update};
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

Nvrtc::Nvrtc(const Architecture& architecture, const std::string& choice, artifact::CudaVersion driver)
    : architecture_(architecture) {
  std::string known;
  for (const std::string& path : nvrtc_candidates(choice)) {
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) continue;
    const int release = nvrtc_version(library).release();
    if (is_release(choice) && release != std::stoi(choice)) continue;
    const std::vector<int> numbers = supported_architectures(library);
    if (std::ranges::count(numbers, architecture.number) > 0) {
      const bool is_loadable = driver.number == 0 || release <= driver.release();
      if (is_loadable || library_ == nullptr) library_ = library;
      if (is_loadable) break;
    } else if (known.empty()) {
      for (const int number : numbers) known += fmt::format(" sm_{}", number);
    }
  }
  if (library_ != nullptr) return;
  if (!known.empty()) fail("the installed NVRTC cannot build for {}; it has{}", architecture.name(), known);
  if (!choice.empty() && !is_release(choice))
    fail("{} is no libnvrtc.so that loads here, and holds none", quote(choice));
  fail(
      "compiling for CUDA needs NVRTC{0}{1}, and libnvrtc.so{2}{1} was not found: install the CUDA toolkit, or give "
      "--nvrtc the library's folder",
      choice.empty() ? "" : " ", choice, choice.empty() ? "" : ".");
}

artifact::CudaVersion Nvrtc::version() const { return nvrtc_version(library_); }

artifact::CudaModule Nvrtc::build(const std::string& source, bool is_specific) const {
  if (!is_specific) return build_for(source, architecture_.name());
  if (version().release() < 12) {
    fail(
        "NVRTC 11 lacks the instructions of {} for this model's large products: install CUDA 12 or later, or give "
        "--nvrtc the folder of its library",
        architecture_.name());
  }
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
