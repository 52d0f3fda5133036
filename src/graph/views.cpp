#include "graph/views.h"

#include <algorithm>

#include "base/error.h"

namespace modelc::ir {

View identity_view(int rank) {
  View view{.axes = {}, .start = std::vector<int64_t>(rank, 0)};
  for (int axis = 0; axis < rank; ++axis) view.axes.push_back({axis, 1});
  return view;
}

void check_view(const View& view, const Shape& operand, const Shape& shape) {
  const auto refuse = [&] { fail("a view of shape {} does not lie inside {}", to_string(shape), to_string(operand)); };
  if (view.axes.size() != shape.size() || view.start.size() != operand.size()) refuse();
  if (element_count(shape) == 0) return;
  std::vector<int64_t> lowest = view.start;
  std::vector<int64_t> highest = view.start;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [source, step] = view.axes[axis];
    if (source == View::kBroadcast) continue;
    if (source < 0 || source >= std::ssize(operand)) refuse();
    int64_t reach = 0;
    int64_t& bound = step < 0 ? lowest[source] : highest[source];
    if (__builtin_mul_overflow(step, shape[axis] - 1, &reach) || __builtin_add_overflow(bound, reach, &bound)) refuse();
  }
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    if (lowest[axis] < 0 || highest[axis] >= operand[axis]) refuse();
  }
}

View normalized(View view, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    View::Axis& entry = view.axes[axis];
    if (shape[axis] == 1 || entry.step == 0 || entry.source == View::kBroadcast) entry = {};
  }
  return view;
}

bool is_identity(const View& view, const Shape& operand, const Shape& shape) {
  return operand == shape && view == normalized(identity_view(static_cast<int>(shape.size())), shape);
}

View compose(const View& first, const View& second) {
  View both{.axes = {}, .start = first.start};
  for (size_t middle = 0; middle < first.axes.size(); ++middle) {
    const auto [source, step] = first.axes[middle];
    if (source != View::kBroadcast) both.start[source] += step * second.start[middle];
  }
  for (const auto [middle, step] : second.axes) {
    if (middle == View::kBroadcast || first.axes[middle].source == View::kBroadcast) {
      both.axes.emplace_back();
    } else {
      both.axes.push_back({first.axes[middle].source, first.axes[middle].step * step});
    }
  }
  return both;
}

StridedLayout layout_of(const View& view, const Shape& operand) {
  const std::vector<int64_t> dense = dense_strides(operand);
  StridedLayout layout;
  for (size_t axis = 0; axis < operand.size(); ++axis) layout.offset += view.start[axis] * dense[axis];
  for (const auto [source, step] : view.axes) {
    layout.strides.push_back(source == View::kBroadcast ? 0 : step * dense[source]);
  }
  return layout;
}

}  // namespace modelc::ir
