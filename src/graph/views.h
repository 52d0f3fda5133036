// The algebra of Views. `shape` is always a View's result, and `operand` what it reads.
#pragma once

#include <vector>

#include "graph/ops.h"

namespace modelc::ir {

View identity_view(int rank);

// Throws Error unless the View fits both shapes and stays inside its operand.
void check_view(const View& view, const Shape& operand, const Shape& shape);

// Every axis that does not move, because its extent is 1 or its step is 0, becomes View::Axis{}. Two Views that read
// the same elements are then equal.
View normalized(View view, const Shape& shape);

// For a normalized View.
bool is_identity(const View& view, const Shape& operand, const Shape& shape);

// The one View that does `first` and then `second`.
View compose(const View& first, const View& second);

// Where a View finds its elements in a dense operand.
struct StridedLayout {
  int64_t offset = 0;
  std::vector<int64_t> strides;  // one for each axis of the result
};
StridedLayout layout_of(const View& view, const Shape& operand);

}  // namespace modelc::ir
