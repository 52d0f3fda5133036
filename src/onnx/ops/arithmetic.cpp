// Element-wise arithmetic and mathematical functions.
#include <cfloat>

#include "onnx/operators.h"
#include "onnx/ops/formulas.h"

namespace modelc::onnx {
namespace {

using ir::Fn;

template <Fn kFn>
void lower_unary(Call& call) {
  call.output(map(kFn, call.input(0)));
}

template <Fn kFn>
void lower_binary(Call& call) {
  call.output(map(kFn, call.input(0), call.input(1)));
}

Expr fold_inputs(Call& call, Fn fn) {
  Expr result = call.input(0);
  for (const Expr& operand : call.inputs_from(1)) result = map(fn, result, operand);
  return result;
}

template <Fn kFn>
void lower_variadic(Call& call) {
  call.output(fold_inputs(call, kFn));
}

void lower_mean(Call& call) {
  call.output(fold_inputs(call, Fn::Add) / static_cast<double>(call.inputs_from(0).size()));
}

void lower_erf(Call& call) {
  const Expr x = call.input(0);
  call.output(map(Fn::Erf, as_float(x)).cast(x.dtype()));
}

void lower_sign(Call& call) {
  const Expr x = call.input(0);
  const Expr not_positive = is_float(x.dtype()) || is_signed_integer(x.dtype()) ? where(x < 0, x.scalar(-1), x) : x;
  call.output(where(x > 0, x.scalar(1), not_positive));
}

// Exact by repeated squaring up to an exponent of 63. Beyond that only 0, 1 and -1 have powers that fit.
Expr integer_power(Expr base, Expr exponent) {
  constexpr int kBits = 6;
  const Expr bits = exponent.cast(DType::I64);
  Expr product = base.scalar(1);
  Expr square = base;
  for (int bit = 0; bit < kBits; ++bit) {
    product = product * where(equal(bits & bits.scalar(1 << bit), 0), base.scalar(1), square);
    square = square * square;
  }
  const Expr approximate = map(Fn::Pow, base.cast(DType::F64), exponent.cast(DType::F64)).cast(base.dtype());
  return where((bits >= 0) & (bits < (1 << kBits)), product, approximate);
}

void lower_pow(Call& call) {
  const Expr base = call.input(0);
  const Expr exponent = call.input(1);
  const Shape shape = broadcast_shapes(base.shape(), exponent.shape());
  const std::optional<double> fixed = exponent.uniform();
  if (fixed == 2) {
    call.output((base * base).broadcast(shape));
  } else if (fixed == 3) {
    call.output((base * base * base).broadcast(shape));
  } else if (is_float(base.dtype())) {
    call.output(map(Fn::Pow, base, exponent.cast(base.dtype())));
  } else if (is_float(exponent.dtype())) {
    call.output(map(Fn::Pow, base.cast(DType::F64), exponent.cast(DType::F64)).cast(base.dtype()));
  } else {
    call.output(integer_power(base, exponent));
  }
}

void lower_mod(Call& call) {
  const Expr divisor = call.input(1);
  const Expr remainder = map(Fn::Rem, call.input(0), divisor);
  if (call.flag("fmod")) return call.output(remainder);
  const Expr signs_differ = ((remainder < 0) & (divisor > 0)) | ((remainder > 0) & (divisor < 0));
  const Expr result = where(signs_differ, remainder + divisor, remainder);
  // A zero takes the divisor's sign too.
  call.output(is_float(result.dtype()) ? where(divisor < 0, -abs(result), abs(result)) : result);
}

void lower_clip(Call& call) {
  Expr x = call.input(0);
  if (call.opset() < 11) return call.output(clamp(x, call.real("min", -FLT_MAX), call.real("max", FLT_MAX)));
  if (const auto low = call.optional_input(1)) x = maximum(x, low->reshape({}));
  if (const auto high = call.optional_input(2)) x = minimum(x, high->reshape({}));
  call.output(x);
}

// Both settings concern only the 8-bit floats, which are refused.
void lower_cast(Call& call) {
  call.ignore({"saturate", "round_mode"});
  call.output(call.input(0).cast(call.dtype("to")));
}

void lower_cast_like(Call& call) {
  call.ignore({"saturate", "round_mode"});
  call.output(call.input(0).cast(call.input(1).dtype()));
}

// A float32 value may stand for a float16 one, whose bits are not kept, so floats cannot take part.
void lower_bit_cast(Call& call) {
  const Expr x = call.input(0);
  const DType to = call.dtype("to");
  if (is_float(x.dtype()) || is_float(to) || (to == DType::Bool && x.dtype() != to)) {
    fail("only casts to integers from integers or bools are supported");
  }
  if (size_of(to) != size_of(x.dtype())) fail("{} and {} differ in size", name_of(x.dtype()), name_of(to));
  call.output(x.cast(to));
}

}  // namespace

Family arithmetic_operators() {
  return {
      {"Abs", 6, lower_unary<Fn::Abs>},
      {"Acos", 7, lower_unary<Fn::Acos>},
      {"Acosh", 9, lower_unary<Fn::Acosh>},
      {"Add", 7, lower_binary<Fn::Add>},
      {"Asin", 7, lower_unary<Fn::Asin>},
      {"Asinh", 9, lower_unary<Fn::Asinh>},
      {"Atan", 7, lower_unary<Fn::Atan>},
      {"Atanh", 9, lower_unary<Fn::Atanh>},
      {"BitCast", 26, lower_bit_cast},
      {"Cast", 6, lower_cast},
      {"CastLike", 15, lower_cast_like},
      {"Ceil", 6, lower_unary<Fn::Ceil>},
      {"Clip", 6, lower_clip},
      {"Cos", 7, lower_unary<Fn::Cos>},
      {"Cosh", 9, lower_unary<Fn::Cosh>},
      {"Div", 7, lower_binary<Fn::Div>},
      {"Erf", 9, lower_erf},
      {"Exp", 6, lower_unary<Fn::Exp>},
      {"Expm1", 29, [](Call& call) { call.output(expm1(call.input(0))); }},
      {"Floor", 6, lower_unary<Fn::Floor>},
      {"Log", 6, lower_unary<Fn::Log>},
      {"Log1p", 29, [](Call& call) { call.output(log1p(call.input(0))); }},
      {"Max", 6, lower_variadic<Fn::Max>},
      {"Mean", 6, lower_mean},
      {"Min", 6, lower_variadic<Fn::Min>},
      {"Mod", 10, lower_mod},
      {"Mul", 7, lower_binary<Fn::Mul>},
      {"Neg", 6, lower_unary<Fn::Neg>},
      {"Pow", 7, lower_pow},
      {"Reciprocal", 6, [](Call& call) { call.output(1 / call.input(0)); }},
      {"Round", 11, lower_unary<Fn::Round>},
      {"Sign", 9, lower_sign},
      {"Sin", 7, lower_unary<Fn::Sin>},
      {"Sinh", 9, lower_unary<Fn::Sinh>},
      {"Sqrt", 6, lower_unary<Fn::Sqrt>},
      {"Sub", 7, lower_binary<Fn::Sub>},
      {"Sum", 6, lower_variadic<Fn::Add>},
      {"Tan", 7, lower_unary<Fn::Tan>},
  };
}

}  // namespace modelc::onnx
