#include "runtime/opencl/program.h"

#include <algorithm>

#include "base/error.h"

namespace modelc::runtime::opencl {
namespace {

// The warp is exact without the device's help, and so takes the same path on every device.
cl_int build_for(const Session& session, const artifact::Stage& stage, cl_program program) {
  const bool divides_exactly = session.device().divides_exactly && stage.phase != artifact::Phase::Warp;
  const char* options =
      divides_exactly ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt" : "-cl-std=CL1.2 -w";
  return api().clBuildProgram(program, 1, &session.device().id, options, nullptr, nullptr);
}

std::string start_of_log(const Session& session, cl_program program) {
  constexpr size_t kShownBytes = 2000;
  size_t bytes = 0;
  api().clGetProgramBuildInfo(program, session.device().id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &bytes);
  std::string log(bytes, '\0');
  api().clGetProgramBuildInfo(program, session.device().id, CL_PROGRAM_BUILD_LOG, bytes, log.data(), nullptr);
  return log.substr(0, std::min(log.find('\0'), kShownBytes));
}

Owned<cl_program> build_binary(const Session& session, const artifact::Stage& stage,
                               std::span<const std::byte> binary) {
  const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t bytes = binary.size();
  Owned<cl_program> program = create("load a binary", api().clCreateProgramWithBinary, session.context(), 1,
                                     &session.device().id, &bytes, &start, nullptr);
  check(build_for(session, stage, program.get()), "build a binary");
  for (const artifact::Launch& launch : stage.launches) make_kernel(program.get(), launch);
  return program;
}

}  // namespace

Owned<cl_program> build_source(const Session& session, const artifact::Stage& stage, std::string_view source) {
  const char* start = source.data();
  const size_t bytes = source.size();
  Owned<cl_program> program =
      create("read the kernels", api().clCreateProgramWithSource, session.context(), 1, &start, &bytes);
  const cl_int status = build_for(session, stage, program.get());
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    fail("the driver of {} could not build the stage {}; please report this:\n{}", session.device().name,
         quote(stage.name), start_of_log(session, program.get()));
  }
  check(status, "build the kernels");
  return program;
}

Owned<cl_program> load_program(const Session& session, const artifact::Reader& file, const artifact::Stage& stage) {
  if (!stage.binary_section.empty() && stage.binary_driver == session.device().identity()) {
    const std::vector<std::byte> binary = file.read(file.section(stage.binary_section));
    try {
      return build_binary(session, stage, binary);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A driver may change without changing its version.
    }
  }
  const std::vector<std::byte> source = file.read(file.section(stage.code_section));
  return with_context(file.path(), [&] {
    return build_source(session, stage, {reinterpret_cast<const char*>(source.data()), source.size()});
  });
}

std::vector<std::byte> binary_of(cl_program program) {
  size_t bytes = 0;
  if (api().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, nullptr) != CL_SUCCESS) return {};
  std::vector<std::byte> binary(bytes);
  std::byte* start = binary.data();
  if (api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr) != CL_SUCCESS) return {};
  return binary;
}

bool takes_its_work_groups(const Session& session, cl_program program, const artifact::Stage& stage) {
  return std::ranges::all_of(stage.launches, [&](const artifact::Launch& launch) {
    size_t most = 0;
    check(api().clGetKernelWorkGroupInfo(make_kernel(program, launch).get(), session.device().id,
                                         CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, nullptr),
          "tell a kernel's limits");
    return static_cast<size_t>(launch.threads) <= most;
  });
}

Owned<cl_kernel> make_kernel(cl_program program, const artifact::Launch& launch) {
  return create("find the kernel " + quote(launch.symbol), api().clCreateKernel, program, launch.symbol.c_str());
}

}  // namespace modelc::runtime::opencl
