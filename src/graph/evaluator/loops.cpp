#include "graph/evaluator/loops.h"

#include <algorithm>

#include "base/parallel.h"

namespace modelc::ir::eval {

void for_ranges(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body) {
  constexpr int64_t kOperationsPerPiece = 1 << 16;
  const int64_t piece = ceil_div(kOperationsPerPiece, std::max<int64_t>(cost, 1));
  if (count <= piece) return body(0, count);
  parallel_for(ceil_div(count, piece), [&](int64_t i) { body(i * piece, std::min(count, (i + 1) * piece)); });
}

std::vector<WalkAxis> merged_axes(const Shape& shape, const std::vector<std::vector<int64_t>>& strides) {
  std::vector<WalkAxis> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    WalkAxis next{.extent = shape[axis]};
    bool continues = !axes.empty();
    for (size_t array = 0; array < strides.size(); ++array) {
      next.strides[array] = strides[array][axis];
      continues = continues && axes.back().strides[array] == next.strides[array] * next.extent;
    }
    if (continues) {
      axes.back() = {axes.back().extent * next.extent, next.strides};
    } else {
      axes.push_back(next);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

void for_runs(const std::vector<WalkAxis>& axes, const std::function<void(int64_t, const PerArray&, int64_t)>& body) {
  int64_t total = 1;
  for (const WalkAxis& axis : axes) total *= axis.extent;
  for_ranges(total, 1, [&](int64_t position, int64_t end) {
    std::vector<int64_t> index(axes.size(), 0);
    PerArray offsets{};
    const auto advance = [&](size_t axis, int64_t by) {
      index[axis] += by;
      for (size_t array = 0; array < offsets.size(); ++array) offsets[array] += by * axes[axis].strides[array];
    };
    const size_t last = axes.size() - 1;
    int64_t rest = position;
    for (size_t axis = axes.size(); axis-- > 0; rest /= axes[axis].extent) advance(axis, rest % axes[axis].extent);
    while (position < end) {
      const int64_t count = std::min(axes[last].extent - index[last], end - position);
      body(position, offsets, count);
      position += count;
      advance(last, count);
      for (size_t axis = last; axis > 0 && index[axis] == axes[axis].extent; --axis) {
        advance(axis, -axes[axis].extent);
        advance(axis - 1, 1);
      }
    }
  });
}

std::vector<int64_t> broadcast_strides(const Shape& shape) {
  std::vector<int64_t> strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

}  // namespace modelc::ir::eval
