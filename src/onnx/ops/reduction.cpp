// Reductions, running reductions and selection by order.
#include <algorithm>

#include "onnx/operators.h"
#include "onnx/ops/formulas.h"

namespace modelc::onnx {
namespace {

using ir::Combine;
using Axes = std::vector<int>;

Expr drop_axes(Expr x, const Axes& axes) {
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) shape.push_back(x.dim(axis));
  }
  return x.reshape(shape);
}

// Where no axis is reduced, the steps before and after the reduction still apply.
template <Expr (*kReduce)(Expr, const Axes&), int64_t kAxesInputSince = 18>
void lower_reduction(Call& call) {
  const Expr x = call.input(0);
  Axes axes = checked_axes(call.ints_or_input("axes", kAxesInputSince, 1).value_or(Ints()), x.rank());
  const bool empty_means_none = call.opset() >= kAxesInputSince && call.flag("noop_with_empty_axes");
  if (axes.empty() && !empty_means_none) axes = axis_range(0, x.rank());
  const Expr result = kReduce(x, axes).cast(x.dtype());
  call.output(call.flag("keepdims", true) ? result : drop_axes(result, axes));
}

template <Combine kCombine>
Expr reduce_plainly(Expr x, const Axes& axes) {
  if (x.dtype() != DType::Bool) return x.reduce(kCombine, axes);
  return x.cast(DType::U8).reduce(kCombine, axes);
}

Expr reduce_mean(Expr x, const Axes& axes) { return x.mean(axes); }
Expr reduce_l1(Expr x, const Axes& axes) { return lp_norm(x, 1, axes); }
Expr reduce_l2(Expr x, const Axes& axes) { return lp_norm(as_float(x), 2, axes); }
Expr reduce_sum_square(Expr x, const Axes& axes) { return (x * x).sum(axes); }
Expr reduce_log_sum(Expr x, const Axes& axes) { return log(as_float(x).sum(axes)); }

// What to subtract before exp(): the largest value, unless that is infinite.
Expr finite_or_zero(Expr largest) { return where(abs(largest) < kInfinity, largest, largest.scalar(0)); }

Expr reduce_log_sum_exp(Expr given, const Axes& axes) {
  const Expr x = as_float(given);
  const Expr shift = finite_or_zero(x.reduce(Combine::Max, axes));
  return log(exp(x - shift).sum(axes)) + shift;
}

template <Combine kExtreme>
void lower_arg_extreme(Call& call) {
  const Expr x = call.input(0);
  const int axis = x.axis(call.integer("axis", 0));
  const Expr index = arg_extreme(x, kExtreme, axis, call.flag("select_last_index"));
  call.output(call.flag("keepdims", true) ? index : index.squeeze(axis));
}

// x moved `distance` places up its axis.
Expr delayed(Expr x, int axis, int64_t distance, double fill) {
  return x.slice(axis, 0, x.dim(axis) - distance).pad_axis(axis, distance, 0, fill);
}

template <Combine kCombine>
void lower_cumulative(Call& call) {
  Expr x = call.input(0);
  const int axis = x.axis(call.input_int(1));
  const bool reverse = call.flag("reverse");
  if (reverse) x = x.flip(axis);
  if (call.flag("exclusive") && x.dim(axis) > 0) x = delayed(x, axis, 1, kCombine == Combine::Sum ? 0 : 1);
  x = x.scan(kCombine, axis);
  call.output(reverse ? x.flip(axis) : x);
}

// No one shift suits every prefix, so prefixes of doubling length are combined in pairs.
void lower_log_cum_sum_exp(Call& call) {
  Expr x = call.input(0);
  const int axis = x.axis(call.integer("axis", 0));
  for (int64_t distance = 1; distance < x.dim(axis); distance *= 2) {
    const Expr earlier = delayed(x, axis, distance, -kInfinity);
    const Expr larger = maximum(x, earlier);
    x = where(abs(larger) < kInfinity, larger + log1p(exp(minimum(x, earlier) - larger)), larger);
  }
  call.output(x);
}

void lower_top_k(Call& call) {
  const Expr x = call.input(0);
  const int axis = x.axis(call.integer("axis", -1));
  const int64_t count = call.opset() < 10 ? call.integer("k") : call.input_int(1);
  if (count < 0 || count > x.dim(axis)) fail("k is {} for an axis of extent {}", count, x.dim(axis));
  call.ignore({"sorted"});  // any order will do for an unsorted result
  const Expr indices = x.arg_sort(axis, call.flag("largest", true)).slice(axis, 0, count);
  call.output(0, take_along(x, indices, axis));
  call.output(1, indices);
}

}  // namespace

Family reduction_operators() {
  return {
      {"ArgMax", 1, lower_arg_extreme<Combine::Max>},
      {"ArgMin", 1, lower_arg_extreme<Combine::Min>},
      {"CumProd", 26, lower_cumulative<Combine::Product>},
      {"CumSum", 11, lower_cumulative<Combine::Sum>},
      {"LogCumSumExp", 29, lower_log_cum_sum_exp},
      {"ReduceL1", 1, lower_reduction<reduce_l1>},
      {"ReduceL2", 1, lower_reduction<reduce_l2>},
      {"ReduceLogSum", 1, lower_reduction<reduce_log_sum>},
      {"ReduceLogSumExp", 1, lower_reduction<reduce_log_sum_exp>},
      {"ReduceMax", 1, lower_reduction<reduce_plainly<Combine::Max>>},
      {"ReduceMean", 1, lower_reduction<reduce_mean>},
      {"ReduceMin", 1, lower_reduction<reduce_plainly<Combine::Min>>},
      {"ReduceProd", 1, lower_reduction<reduce_plainly<Combine::Product>>},
      {"ReduceSum", 1, lower_reduction<reduce_plainly<Combine::Sum>, 13>},
      {"ReduceSumSquare", 1, lower_reduction<reduce_sum_square>},
      {"TopK", 1, lower_top_k},
  };
}

}  // namespace modelc::onnx
