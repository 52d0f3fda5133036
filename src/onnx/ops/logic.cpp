// Comparisons, logic and bit operations.
#include "onnx/operators.h"
#include "onnx/ops/formulas.h"

namespace modelc::onnx {
namespace {

using ir::Fn;

template <Fn kFn>
void lower_pair(Call& call) {
  call.output(map(kFn, call.input(0), call.input(1)));
}

Expr bool_input(Call& call, size_t index) {
  const Expr x = call.input(index);
  if (x.dtype() != DType::Bool) fail("input {} is {}, but must be bool", index, to_string(x.type()));
  return x;
}

template <Fn kFn>
void lower_logical(Call& call) {
  call.output(map(kFn, bool_input(call, 0), bool_input(call, 1)));
}

Expr complement(Expr x) { return x ^ x.emitter().scalar(DType::I64, -1).cast(x.dtype()); }

DType unsigned_type(DType dtype) {
  switch (dtype) {
    case DType::I8: return DType::U8;
    case DType::I16: return DType::U16;
    case DType::I32: return DType::U32;
    case DType::I64: return DType::U64;
    default: return dtype;
  }
}

// As unsigned, a negative distance is beyond the type's width, which is how ONNX treats it.
void lower_bit_shift(Call& call) {
  if (!call.has("direction")) fail("attribute 'direction' is missing");
  const Fn fn = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Fn::ShiftLeft : Fn::ShiftRight;
  const Expr x = call.input(0);
  const Expr distance = call.input(1).cast(unsigned_type(call.input(1).dtype()));
  const auto shift = [&](Expr value) {
    return map(fn, value.cast(unsigned_type(x.dtype())), distance).cast(x.dtype());
  };
  const bool extends_sign = fn == Fn::ShiftRight && is_signed_integer(x.dtype());
  call.output(extends_sign ? where(x < 0, complement(shift(complement(x))), shift(x)) : shift(x));
}

void lower_is_inf(Call& call) {
  const Expr x = call.input(0);
  Expr result = call.emitter().full(DType::Bool, x.shape(), 0);
  if (call.flag("detect_positive", true)) result = result | equal(x, kInfinity);
  if (call.flag("detect_negative", true)) result = result | equal(x, -kInfinity);
  call.output(result);
}

}  // namespace

Family logic_operators() {
  return {
      {"And", 7, lower_logical<Fn::And>},
      {"BitShift", 11, lower_bit_shift},
      {"BitwiseAnd", 18, lower_pair<Fn::And>},
      {"BitwiseNot", 18, [](Call& call) { call.output(complement(call.input(0))); }},
      {"BitwiseOr", 18, lower_pair<Fn::Or>},
      {"BitwiseXor", 18, lower_pair<Fn::Xor>},
      {"Equal", 7, lower_pair<Fn::Equal>},
      {"Greater", 7, [](Call& call) { call.output(call.input(0) > call.input(1)); }},
      {"GreaterOrEqual", 12, [](Call& call) { call.output(call.input(0) >= call.input(1)); }},
      {"IsInf", 10, lower_is_inf},
      {"IsNaN", 9, [](Call& call) { call.output(is_nan(call.input(0))); }},
      {"Less", 7, lower_pair<Fn::Less>},
      {"LessOrEqual", 12, lower_pair<Fn::LessEqual>},
      {"Not", 1, [](Call& call) { call.output(!bool_input(call, 0)); }},
      {"Or", 7, lower_logical<Fn::Or>},
      {"Where", 9, [](Call& call) { call.output(where(call.input(0), call.input(1), call.input(2))); }},
      {"Xor", 7, lower_logical<Fn::Xor>},
  };
}

}  // namespace modelc::onnx
