// One step, followed from kernel to kernel.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "check/comparison.h"
#include "check/trial.h"

namespace modelc::check {

// What was seen of one kernel's result. Errors are as relative_error() gives them.
struct Finding {
  Range range;
  std::optional<Judgement> judgement{};
  double own_error = 0;  // against the evaluator on the kernel's own inputs, if it was judged

  // Against the evaluator's run of the whole step, if there was one.
  std::optional<double> accumulated_error{};
  Range exact_range{};

  Range inner_range{};  // of the kernel's inner half before its rounding, from the kernel's own inputs

  std::vector<double> sketch{};
};

struct Trace {
  std::vector<Finding> findings;             // one for each kernel that ran
  ir::Buffers buffers;                       // as those kernels leave them; rings are oldest first
  std::optional<ir::Buffers> exact_buffers;  // the same from the evaluator's run
};

struct TraceOptions {
  std::vector<bool> judges{};  // for each kernel; empty for none
  bool accumulates = false;    // whether the evaluator runs the whole step alongside

  bool rounds = true;     // without a model: whether the evaluator rounds to halves where the kernels would
  bool sketches = false;  // whether findings get a sketch of the evaluator's result
};

// Runs the trial on `model`, one launch at a time. Without a model the evaluator stands in for it, and nothing is
// judged.
Trace trace_trial(runtime::Model* model, const artifact::Manifest& manifest, std::span<const ShippedKernel> kernels,
                  const Trial& trial, const TraceOptions& options);

}  // namespace modelc::check
