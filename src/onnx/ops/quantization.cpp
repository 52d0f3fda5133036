// Quantised operators. Products are summed exactly, in int32.
#include <algorithm>

#include "onnx/operators.h"
#include "onnx/ops/products.h"

namespace modelc::onnx {
namespace {

// A scale or zero point for the whole of x, or for each position on `axis`, or for each block of positions there.
Expr spread_parameter(Expr parameter, Expr x, int64_t axis, int64_t block = 0) {
  if (parameter.elements() == 1) return parameter.reshape({});
  const int at = x.axis(axis);
  if (block == 0 && parameter.shape() == Shape{x.dim(at)}) return parameter.along(at, x.rank());
  Shape blocks = x.shape();
  if (block > 0) blocks[at] = (blocks[at] - 1) / block + 1;
  if (block <= 0 || parameter.shape() != blocks) {
    fail("a scale or zero point of shape {} does not fit {}", to_string(parameter.shape()), to_string(x.type()));
  }
  return parameter.repeat_each(at, std::min(block, x.dim(at))).slice(at, 0, x.dim(at));
}

// The cast saturates.
Expr round_to_grid(Expr steps, Expr zero_point) {
  const DType dtype = zero_point.dtype();
  if (is_float(dtype) || dtype == DType::Bool) fail("cannot quantise to {}", name_of(dtype));
  return (round(steps) + zero_point.cast(steps.dtype())).cast(dtype);
}

Expr quantization_parameter(Call& call, size_t index) {
  return spread_parameter(call.input(index), call.input(0), call.integer("axis", 1), call.integer("block_size", 0));
}

void lower_quantize(Call& call) {
  call.ignore({"saturate"});  // concerns only the 8-bit floats, which are refused
  const DType precision = call.dtype("precision", DType::F32);
  if (!is_float(precision)) fail("a precision of {} is not supported", name_of(precision));
  const DType dtype = call.dtype("output_dtype", call.has_input(2) ? call.input(2).dtype() : DType::U8);
  const Expr zero_point = call.has_input(2) ? quantization_parameter(call, 2) : call.emitter().scalar(dtype, 0);
  if (zero_point.dtype() != dtype) fail("output_dtype differs from the zero point's type");
  call.output(
      round_to_grid(call.input(0).cast(precision) / quantization_parameter(call, 1).cast(precision), zero_point));
}

void lower_dequantize(Call& call) {
  const Expr scale = quantization_parameter(call, 1);
  if (is_float(call.input(0).dtype())) fail("cannot dequantise {}", to_string(call.input(0).type()));
  // Exact: only int32 has more bits than a float, and its zero point is 0.
  Expr steps = call.input(0).cast(scale.dtype());
  if (call.has_input(2)) steps = steps - quantization_parameter(call, 2).cast(scale.dtype());
  call.output((steps * scale).cast(call.dtype("output_dtype", scale.dtype())));
}

void lower_dynamic_quantize(Call& call) {
  const Expr x = call.input(0);
  const Expr low = minimum(x.flatten().reduce(ir::Combine::Min, {0}), x.scalar(0)).reshape({});
  const Expr high = maximum(x.flatten().reduce(ir::Combine::Max, {0}), x.scalar(0)).reshape({});
  const Expr scale = where(equal(low, high), x.scalar(1), (high - low) / 255);
  const Expr zero_point = round(-low / scale).cast(DType::U8);
  call.output(0, round_to_grid(x / scale, zero_point));
  call.output(1, scale);
  call.output(2, zero_point);
}

// A parameter for x as a whole or for each position on `axis`. A batched product may give it x's rank instead.
Expr product_parameter(Call& call, size_t index, Expr x, int64_t axis) {
  const Expr parameter = call.input(index);
  return parameter.rank() > 1 && parameter.rank() == x.rank() ? parameter : spread_parameter(parameter, x, axis);
}

// Input `index` less its zero point, as I32.
Expr centered(Call& call, size_t index, size_t zero_point, int64_t axis) {
  const Expr x = call.input(index);
  if (x.dtype() != DType::U8 && x.dtype() != DType::I8) fail("input {} is {}, not 8-bit", index, to_string(x.type()));
  if (!call.has_input(zero_point)) return x.cast(DType::I32);
  return (x.cast(DType::I32) - product_parameter(call, zero_point, x, axis).cast(DType::I32)).broadcast(x.shape());
}

// Inputs 6 and 7 are the output's scale and zero point.
void output_requantized(Call& call, Expr sums, Expr input_scales) {
  const Expr factor = input_scales / call.input(6).reshape({});
  call.output(round_to_grid(sums.cast(factor.dtype()) * factor, call.input(7).reshape({})));
}

void lower_matmul_integer(Call& call) { call.output(numpy_matmul(centered(call, 0, 2, -2), centered(call, 1, 3, -1))); }

void lower_qlinear_matmul(Call& call) {
  const Expr sums = numpy_matmul(centered(call, 0, 2, -2), centered(call, 3, 5, -1));
  output_requantized(call, sums, product_parameter(call, 1, sums, -2) * product_parameter(call, 4, sums, -1));
}

void lower_conv_integer(Call& call) {
  call.output(convolve(call, centered(call, 0, 2, 1), centered(call, 1, 3, 0), std::nullopt));
}

void lower_qlinear_conv(Call& call) {
  const Expr sums = convolve(call, centered(call, 0, 2, 1), centered(call, 3, 5, 0), call.optional_input(8));
  output_requantized(call, sums, call.input(1).reshape({}) * spread_parameter(call.input(4), sums, 1));
}

}  // namespace

Family quantization_operators() {
  return {
      {"ConvInteger", 10, lower_conv_integer},
      {"DequantizeLinear", 10, lower_dequantize},
      {"DynamicQuantizeLinear", 11, lower_dynamic_quantize},
      {"MatMulInteger", 10, lower_matmul_integer},
      {"QLinearConv", 10, lower_qlinear_conv},
      {"QLinearMatMul", 10, lower_qlinear_matmul},
      {"QuantizeLinear", 10, lower_quantize},
  };
}

}  // namespace modelc::onnx
