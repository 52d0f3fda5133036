#pragma once

#include <functional>
#include <string>

#include "codegen/compiled_stage.h"
#include "codegen/cpu/isa.h"
#include "pipeline/program.h"

namespace modelc::codegen::cpu {

struct Options {
  std::string cpu = "native";  // as isa_named() takes it
  std::string c_compiler;      // empty: the first of the usual ones that is installed
  Precision precision = Precision::Fp32;
  std::function<void(int done, int total)> on_progress;  // of building the kernels; called one at a time
};

// Generates C for an optimised stage and builds it. An Error names an unknown CPU or a missing C compiler.
CompiledStage compile_stage(const pipeline::Stage& stage, const Options& options);

// The same for any `isa`, in place of the one that options.cpu names.
CompiledStage compile_stage(const pipeline::Stage& stage, const Options& options, const Isa& isa);

}  // namespace modelc::codegen::cpu
