#include "compiler/opencl_stage.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/opencl/program.h"

namespace modelc::compiler {
namespace {

std::optional<runtime::opencl::Device> opencl_device_here(const std::string& wanted) {
  try {
    return runtime::opencl::find_device(runtime::opencl::list_devices(), wanted);
  } catch (const Error&) {
    return std::nullopt;  // the compile ends by giving the reason, as that of an unchecked artifact
  }
}

codegen::opencl::Limits limits_of(const runtime::opencl::Device& device) {
  return {.device = device.name,
          .compute_units = device.compute_units,
          .threads = device.threads,
          .local_bytes = device.local_bytes,
          .parameter_bytes = device.parameter_bytes,
          .image = device.image,
          .read_images = device.read_images,
          .written_images = device.written_images};
}

void add_binary(codegen::CompiledStage& compiled, const runtime::opencl::Device& device, cl_program program) {
  const std::vector<std::byte> binary = runtime::opencl::binary_of(program);
  if (binary.empty()) return;
  compiled.stage.binary_section = compiled.stage.name + ".binary";
  compiled.stage.binary_driver = device.identity();
  compiled.sections.push_back(artifact::section_of(compiled.stage.binary_section, binary));
}

}  // namespace

codegen::CompiledStage compile_opencl_stage(const pipeline::Stage& stage, const std::string& device,
                                            const Options& options, codegen::Precision precision,
                                            codegen::Tuning& tuning) {
  codegen::opencl::Options backend{.precision = precision, .images = options.images};
  const std::optional<runtime::opencl::Device> here = opencl_device_here(device);
  if (!here) return codegen::opencl::compile_stage(stage, backend, tuning);
  if (options.images && here->image.width == 0 && stage.phase == artifact::Phase::Policy) {
    fail("{} has no images; compile without --images", here->name);
  }

  backend.limits = limits_of(*here);
  const runtime::opencl::Session session(*here);
  const codegen::Tuning untouched = tuning;
  for (;; tuning = untouched) {
    codegen::CompiledStage compiled = codegen::opencl::compile_stage(stage, backend, tuning);
    if (compiled.stage.launches.empty() || obstacle_on(*here, compiled.stage)) return compiled;
    options.report(fmt::format("building the {} stage", stage.name));
    const auto program = build_source(session, compiled.stage, compiled.source);
    const int64_t threads = std::ranges::max(compiled.stage.launches, {}, &artifact::Launch::threads).threads;
    if (threads == 1 || takes_its_work_groups(session, program.get(), compiled.stage)) {
      add_binary(compiled, *here, program.get());
      return compiled;
    }
    backend.limits.threads = threads / 2;
  }
}

}  // namespace modelc::compiler
