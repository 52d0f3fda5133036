// Tells a wrong result from one that differs only because it was rounded differently.
//
// A value must be within a tolerance of the evaluator's, unless rounding can move it further: it lies on a tie or a
// threshold, or comes from a cancellation. To find those, the evaluator runs again with noise, far larger than real
// rounding, added to each inexact result. A value that the noise does not move has no excuse.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/compiled_stage.h"
#include "graph/evaluator.h"

namespace modelc::compiler {

struct Accuracy {
  double tolerance = 0;  // of a value's magnitude plus its array's typical one
  double noise = 0;      // of each operation's result
};

Accuracy accuracy_of(codegen::Precision precision);

// The positions at which `got` is not `want` to within `tolerance`. Integers must be equal. Where `want` is not finite
// the inputs left the model's domain, and anything goes.
std::vector<int64_t> disagreements(const Tensor& got, const Tensor& want, double tolerance);

// Rounds 2n and 2n + 1 add opposite noise, so that one of them crosses any threshold that a value stands on.
ir::ResultFilter rounding_noise(double noise, int round);

}  // namespace modelc::compiler
