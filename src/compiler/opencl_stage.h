#pragma once

#include "codegen/opencl/backend.h"
#include "compiler/options.h"

namespace modelc::compiler {

// Compiles within the limits of `device`, and adds its driver's binary. If this machine has no such device, compiles
// source alone, within limits that suit an Adreno.
codegen::CompiledStage compile_opencl_stage(const pipeline::Stage& stage, const std::string& device,
                                            const Options& options, codegen::Precision precision,
                                            codegen::Tuning& tuning);

}  // namespace modelc::compiler
