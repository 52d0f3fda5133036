// One step from a made-up state, which both the evaluator and an artifact can take.
#pragma once

#include <vector>

#include "graph/evaluator.h"
#include "pipeline/program.h"
#include "runtime/made_up_step.h"

namespace modelc::compiler {

struct Trial {
  runtime::StepData step;
  ir::Buffers state;        // rings are oldest first
  bool warp_only = false;   // then there is no state
  bool rings_wrap = false;  // whether a ring's head stands on its last position, or in its middle
};

// Two whole steps with all history filled, one on positive values and one on both signs. Then, for each camera, warps
// of padded and packed frames, through usual and hostile matrices.
std::vector<Trial> make_trials(const pipeline::Program& program, const artifact::Manifest& manifest);

// Every buffer that the trial writes.
ir::Buffers evaluate_trial(const pipeline::Program& program, const Trial& trial, const ir::ResultFilter& filter = {});

// What the artifact then holds in the buffers that `wanted` names.
ir::Buffers run_trial(runtime::Model& model, const Trial& trial, const ir::Buffers& wanted);

// The evaluator's counterpart of runtime::run_self_test_steps().
std::vector<Tensor> evaluate_self_test(const pipeline::Program& program, const artifact::Manifest& manifest,
                                       const artifact::SelfTest& test);

}  // namespace modelc::compiler
