// Type checking and inference. builder_add.cpp has the simplifications.
#include "graph/builder.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "graph/evaluator.h"
#include "graph/printer.h"
#include "graph/views.h"

namespace modelc::ir {
namespace {

using modelc::name_of;
using modelc::to_string;

void check_axis(const TensorType& type, int axis) {
  if (axis < 0 || axis >= type.rank()) fail("{} has no axis {}", to_string(type), axis);
}

void check_same_dtype(std::string_view operation, const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype) fail("{} needs operands of one type, not {} and {}", operation, to_string(a), to_string(b));
}

void check_numeric(std::string_view operation, const TensorType& type) {
  if (type.dtype == DType::Bool) fail("{} needs numbers, not {}", operation, to_string(type));
}

void check_float_rows(std::string_view operation, const TensorType& type) {
  if (!is_float(type.dtype) || type.rank() == 0) {
    fail("{} needs floats of rank 1 or more, not {}", operation, to_string(type));
  }
}

void check_indices(const TensorType& type) {
  if (type.dtype != DType::I32 && type.dtype != DType::I64) {
    fail("indices must be int32 or int64, not {}", to_string(type));
  }
}

int64_t checked_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail("a dimension is too large");
  return a;
}

// How many positions a window has along `extent`.
int64_t window_positions(int64_t extent, int64_t size, int64_t stride, int64_t dilation) {
  if (size < 1 || stride < 1 || dilation < 1) {
    fail("a window's size, stride and dilation must be positive, not {}, {} and {}", size, stride, dilation);
  }
  int64_t reach = 0;
  if (__builtin_mul_overflow(size - 1, dilation, &reach) || reach >= extent) {
    fail("a window of size {} and dilation {} does not fit in an extent of {}", size, dilation, extent);
  }
  return (extent - 1 - reach) / stride + 1;
}

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

std::optional<Shape> broadcast_together(const Shape& a, const Shape& b) {
  const size_t rank = std::max(a.size(), b.size());
  Shape result = with_rank(a, rank);
  const Shape other = with_rank(b, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != result[axis]) return std::nullopt;
  }
  return result;
}

size_t arity_of(Fn fn) {
  if (fn == Fn::Select) return 3;
  return fn >= Fn::Add ? 2 : 1;
}

bool accepts(Fn fn, DType dtype) {
  if (fn >= Fn::Equal) return true;
  if (fn >= Fn::ShiftLeft) return !is_float(dtype) && !is_signed_integer(dtype) && dtype != DType::Bool;
  if (fn >= Fn::And) return !is_float(dtype);
  if (fn == Fn::Pow || (fn >= Fn::Floor && fn < Fn::Add)) return is_float(dtype);
  return dtype != DType::Bool;
}

}  // namespace

Value Builder::input(const std::string& buffer, TensorType type) { return add(Input{buffer}, {}, std::move(type)); }

void Builder::output(std::string buffer, Value value) { graph_.outputs.push_back({std::move(buffer), value}); }

Value Builder::constant(Tensor value) {
  TensorType result = value.type();
  return add(Constant{std::move(value)}, {}, std::move(result));
}

Value Builder::scalar(DType dtype, double value) {
  return constant(evaluate(Map{Fn::Cast}, {Tensor::of<double>({DType::F64, {}}, {value})}, {compute_type(dtype), {}}));
}

Value Builder::iota(DType dtype, int64_t count) {
  Tensor positions({DType::I64, {count}});
  std::iota(positions.mutable_data<int64_t>(), positions.mutable_data<int64_t>() + count, int64_t{0});
  return constant(evaluate(Map{Fn::Cast}, {positions}, {compute_type(dtype), {count}}));
}

Value Builder::map(Fn fn, std::vector<Value> operands) {
  MODELC_ASSERT(fn != Fn::Cast);
  if (operands.size() != arity_of(fn)) fail("{} takes {} operands, not {}", name_of(fn), arity_of(fn), operands.size());
  const TensorType last = type(operands.back());
  if (!accepts(fn, last.dtype)) fail("{} does not take {}", name_of(fn), to_string(last));
  if (operands.size() > 1) check_same_dtype(name_of(fn), type(operands[operands.size() - 2]), last);
  if (fn == Fn::Select && dtype(operands[0]) != DType::Bool) {
    fail("a condition must be bool, not {}", to_string(type(operands[0])));
  }

  Shape result = shape(operands[0]);
  for (const Value operand : operands) {
    const std::optional<Shape> both = broadcast_together(result, shape(operand));
    if (!both) fail("{} cannot broadcast {} with {}", name_of(fn), to_string(result), to_string(shape(operand)));
    result = *both;
  }
  for (Value& operand : operands) operand = reshape(operand, with_rank(shape(operand), result.size()));
  const bool compares = fn == Fn::Equal || fn == Fn::Less || fn == Fn::LessEqual;
  return add(Map{fn}, std::move(operands), {compares ? DType::Bool : last.dtype, result});
}

Value Builder::cast(Value x, DType dtype) { return add(Map{Fn::Cast}, {x}, {dtype, shape(x)}); }

Value Builder::reshape(Value x, Shape shape) {
  if (element_count(shape) != type(x).elements()) fail("cannot reshape {} to {}", to_string(type(x)), to_string(shape));
  return add(Reshape{}, {x}, {dtype(x), std::move(shape)});
}

Value Builder::view(Value x, View view, Shape shape) { return add(std::move(view), {x}, {dtype(x), std::move(shape)}); }

Value Builder::transpose(Value x, const std::vector<int>& permutation) {
  const Shape operand = shape(x);
  std::vector<int> axes(operand.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(axes.begin(), axes.end(), permutation.begin(), permutation.end())) {
    fail("{} is not a permutation of the axes of {}", to_string(Shape(permutation.begin(), permutation.end())),
         to_string(type(x)));
  }
  View transposed = identity_view(rank(x));
  Shape result = operand;
  for (const int axis : axes) {
    transposed.axes[axis].source = permutation[axis];
    result[axis] = operand[permutation[axis]];
  }
  return view(x, std::move(transposed), std::move(result));
}

Value Builder::slice(Value x, int axis, int64_t start, int64_t count, int64_t step) {
  check_axis(type(x), axis);
  View sliced = identity_view(rank(x));
  sliced.start[axis] = start;
  sliced.axes[axis].step = step;
  Shape result = shape(x);
  result[axis] = count;
  return view(x, std::move(sliced), std::move(result));
}

Value Builder::broadcast(Value x, const Shape& shape) {
  const Shape operand = this->shape(x);
  if (broadcast_together(operand, shape) != shape) {
    fail("cannot broadcast {} to {}", to_string(operand), to_string(shape));
  }
  View spread{.axes = std::vector<View::Axis>(shape.size()), .start = std::vector<int64_t>(operand.size(), 0)};
  for (int axis = 0; axis < std::ssize(operand); ++axis) {
    if (operand[axis] != 1) spread.axes[shape.size() - operand.size() + axis].source = axis;
  }
  return view(x, std::move(spread), shape);
}

Value Builder::window(Value x, int axis, int64_t size, int64_t stride, int64_t dilation) {
  check_axis(type(x), axis);
  Shape result = shape(x);
  result[axis] = window_positions(result[axis], size, stride, dilation);
  result.push_back(size);
  View windows = identity_view(rank(x));
  windows.axes[axis].step = stride;
  windows.axes.push_back({axis, dilation});
  return view(x, std::move(windows), std::move(result));
}

Value Builder::concat(std::vector<Value> parts, int axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  const TensorType first = type(parts[0]);
  check_axis(first, axis);
  TensorType result = first;
  result.shape[axis] = 0;
  for (const Value part : parts) {
    TensorType expected = first;
    if (rank(part) == first.rank()) expected.shape[axis] = shape(part)[axis];
    if (type(part) != expected) {
      fail("cannot concatenate {} and {} on axis {}", to_string(first), to_string(type(part)), axis);
    }
    result.shape[axis] = checked_sum(result.shape[axis], expected.shape[axis]);
  }
  return add(Concat{axis}, std::move(parts), std::move(result));
}

Value Builder::pad(Value x, const std::vector<int64_t>& before, const std::vector<int64_t>& after, Value fill) {
  TensorType result = type(x);
  check_same_dtype("pad", result, type(fill));
  if (type(fill).elements() != 1) fail("the padding value must be one number, not {}", to_string(type(fill)));
  const auto fits = [&](const std::vector<int64_t>& amounts) {
    return std::ssize(amounts) == result.rank() && std::ranges::all_of(amounts, [](int64_t n) { return n >= 0; });
  };
  if (!fits(before) || !fits(after)) {
    fail("cannot pad {} by {} and {}", to_string(result), to_string(before), to_string(after));
  }
  for (int axis = 0; axis < result.rank(); ++axis) {
    result.shape[axis] = checked_sum(result.shape[axis], checked_sum(before[axis], after[axis]));
  }
  return add(Pad{before}, {x, reshape(fill, {})}, std::move(result));
}

Value Builder::gather(Value data, Value indices, int axis) {
  TensorType result = type(data);
  check_axis(result, axis);
  check_indices(type(indices));
  const Shape picks = shape(indices);
  result.shape.insert(result.shape.erase(result.shape.begin() + axis), picks.begin(), picks.end());
  if (shape(data)[axis] == 0 && result.elements() != 0) fail("cannot gather from the empty {}", to_string(type(data)));
  return add(Gather{axis}, {data, indices}, std::move(result));
}

Value Builder::scatter(Value data, Value indices, Value updates, std::optional<Combine> combine) {
  check_indices(type(indices));
  check_same_dtype("scatter", type(data), type(updates));
  if (combine) check_numeric("a combining scatter", type(data));
  if (rank(data) != 2 || rank(indices) != 1 || shape(updates) != Shape{shape(indices)[0], shape(data)[1]}) {
    fail("cannot scatter {} into {} by {}", to_string(type(updates)), to_string(type(data)), to_string(type(indices)));
  }
  return add(Scatter{combine}, {data, indices, updates}, type(data));
}

Value Builder::reduce(Combine combine, Value x, std::vector<int> axes) {
  TensorType result = type(x);
  check_numeric("reduce", result);
  for (const int axis : axes) check_axis(result, axis);
  for (const int axis : axes) result.shape[axis] = 1;
  return add(Reduce{combine, std::move(axes)}, {x}, std::move(result));
}

Value Builder::scan(Combine combine, Value x) {
  check_numeric("scan", type(x));
  check_axis(type(x), 0);
  return add(Scan{combine}, {x}, type(x));
}

Value Builder::arg_sort(Value x, bool descending) {
  check_axis(type(x), 0);
  return add(ArgSort{descending}, {x}, {DType::I64, shape(x)});
}

Value Builder::conv(Value image, Value weights, const Conv& conv) {
  check_numeric("conv", type(image));
  check_same_dtype("conv", type(image), type(weights));
  const Shape in = shape(image);
  const Shape kernel = shape(weights);
  if (in.size() != 4 || kernel.size() != 4 || conv.groups < 1 || in[3] % conv.groups != 0 ||
      in[3] / conv.groups != kernel[2] || kernel[3] % conv.groups != 0) {
    fail("cannot convolve the image {} (NHWC) with the weights {} (HWIO) in {} groups", to_string(in),
         to_string(kernel), conv.groups);
  }
  Shape result{in[0], 0, 0, kernel[3]};
  for (int i = 0; i < 2; ++i) {
    if (conv.pad_before[i] < 0 || conv.pad_after[i] < 0) fail("a convolution's padding must not be negative");
    const int64_t padded = checked_sum(in[1 + i], checked_sum(conv.pad_before[i], conv.pad_after[i]));
    result[1 + i] = window_positions(padded, kernel[i], conv.stride[i], conv.dilation[i]);
  }
  return add(conv, {image, weights}, {dtype(image), std::move(result)});
}

Value Builder::matmul(Value a, Value b) {
  check_numeric("matmul", type(a));
  check_same_dtype("matmul", type(a), type(b));
  const size_t both_rank = std::max(rank(a), rank(b));
  const Shape left = with_rank(shape(a), both_rank);
  const Shape right = with_rank(shape(b), both_rank);
  std::optional<Shape> result;
  if (rank(a) >= 2 && rank(b) >= 2 && left.back() == right[both_rank - 2]) {
    result = broadcast_together(Shape(left.begin(), left.end() - 2), Shape(right.begin(), right.end() - 2));
  }
  if (!result) fail("cannot multiply the matrices {} and {}", to_string(type(a)), to_string(type(b)));
  result->push_back(left[both_rank - 2]);
  result->push_back(right.back());
  return add(MatMul{}, {reshape(a, left), reshape(b, right)}, {dtype(a), *result});
}

Value Builder::layer_norm(Value x, float epsilon) {
  check_float_rows("layer_norm", type(x));
  return add(LayerNorm{epsilon}, {x}, type(x));
}

Value Builder::softmax(Value x) {
  check_float_rows("softmax", type(x));
  return add(Softmax{}, {x}, type(x));
}

Value Builder::warp(Value frame, Value layout, Value matrix, const Warp& warp) {
  MODELC_ASSERT(graph_[frame].is<Input>() && type(frame) == (TensorType{DType::U8, {1}}));
  MODELC_ASSERT(type(layout) == (TensorType{DType::I32, {4}}) && type(matrix) == (TensorType{DType::F32, {3, 3}}));
  const auto [width, height] = warp.size;
  const bool is_luma = warp.kind == Warp::Kind::Luma;
  if (width < 1 || height < 1 || (!is_luma && (width % 2 != 0 || height % 2 != 0))) {
    fail("cannot warp to {}", to_string(warp.size));
  }
  return add(warp, {frame, layout, matrix},
             {DType::U8, is_luma ? Shape{height, width} : Shape{6, height / 2, width / 2}});
}

}  // namespace modelc::ir
