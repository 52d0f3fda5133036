#pragma once

#include <functional>
#include <vector>

#include "artifact/reader.h"
#include "compiler/agreement.h"
#include "compiler/trial.h"

namespace modelc::compiler {

// Checks an artifact against the evaluator, which runs the program as it was before any pass. The evaluator goes first
// and the program is then let go, so that the model's file and the artifact's weights are never in memory together.
class SelfCheck {
 public:
  // Gives the program again. It is called only if a value disagrees.
  using ProgramSource = std::function<pipeline::Program()>;

  // Runs the evaluator. Keeps nothing of `program`.
  SelfCheck(const pipeline::Program& program, const artifact::Manifest& manifest, codegen::Precision precision);

  // Runs the artifact, and throws Error unless it repeats its own bits, also on another number of threads, and agrees
  // with the evaluator. The outputs of a model that takes frames must also change with its inputs.
  void check(const artifact::Reader& artifact, const ProgramSource& program_source) const;

 private:
  std::vector<ir::Buffers> run_repeatably(const artifact::Reader& artifact) const;
  void check_agreement(size_t trial, const ir::Buffers& got, const ProgramSource& program_source) const;

  Accuracy accuracy_;
  std::vector<Trial> trials_;
  std::vector<ir::Buffers> expected_;  // one for each trial
};

// Throws Error if the model takes frames and its outputs, one for each port, are not all finite.
void check_camera_model_outputs_are_finite(const artifact::Interface& interface, const std::vector<Tensor>& outputs);

}  // namespace modelc::compiler
