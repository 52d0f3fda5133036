// Activation functions, and the softmax family.
#include "onnx/operators.h"
#include "onnx/ops/formulas.h"

namespace modelc::onnx {
namespace {

template <Expr (*kFunction)(Expr)>
void lower_activation(Call& call) {
  call.output(kFunction(call.input(0)));
}

Expr gelu_of_first_input(Call& call) {
  const bool exact = call.choice("approximate", {"none", "tanh"}) == "none";
  return map(exact ? ir::Fn::GeluErf : ir::Fn::GeluTanh, call.input(0));
}

Expr swish_of_first_input(Call& call) {
  const Expr x = call.input(0);
  return x * sigmoid(x * call.real("alpha", 1));
}

Expr hard_swish(Expr x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }

Expr mish(Expr x) { return x * tanh(softplus(x)); }

void lower_celu(Call& call) {
  const Expr x = call.input(0);
  const double alpha = call.real("alpha", 1);
  call.output(relu(x) + minimum((exp(x / alpha) - 1) * alpha, x.scalar(0)));
}

void lower_selu(Call& call) {
  const double alpha = call.real("alpha", 1.67326319217681884765625F);
  call.output(elu(call.input(0), alpha) * call.real("gamma", 1.05070102214813232421875F));
}

void lower_leaky_relu(Call& call) {
  const Expr x = call.input(0);
  call.output(leaky_relu(x, x.scalar(call.real("alpha", 0.01F))));
}

void lower_hard_sigmoid(Call& call) {
  call.output(hard_sigmoid(call.input(0), call.real("alpha", 0.2F), call.real("beta", 0.5F)));
}

void lower_shrink(Call& call) {
  const Expr x = as_float(call.input(0));
  const double bias = call.real("bias", 0);
  const double lambda = call.real("lambd", 0.5F);
  call.output(where(x < -lambda, x + bias, where(x > lambda, x - bias, x.scalar(0))).cast(call.input(0).dtype()));
}

Expr plain_softmax(Expr x, int axis) { return x.softmax(axis); }

Expr hardmax(Expr x, int axis) {
  if (x.elements() == 0) return x;
  return equal(positions(x, axis), arg_extreme(x, ir::Combine::Max, axis)).cast(x.dtype());
}

// Before opset 13 these work on all the axes from `axis` on, as if they were one.
template <Expr (*kFunction)(Expr, int)>
void lower_softmax_like(Call& call) {
  const Expr x = call.input(0);
  if (call.opset() >= 13) return call.output(kFunction(x, x.axis(call.integer("axis", -1))));
  const int axis = x.axis(call.integer("axis", 1));
  call.output(kFunction(x.merge_axes(axis, x.rank() - axis), axis).reshape(x.shape()));
}

}  // namespace

Family activation_operators() {
  return {
      {"Celu", 12, lower_celu},
      {"Elu", 6, [](Call& call) { call.output(elu(call.input(0), call.real("alpha", 1))); }},
      {"GeGLU", 29, [](Call& call) { call.output(gelu_of_first_input(call) * call.input(1)); }},
      {"Gelu", 20, [](Call& call) { call.output(gelu_of_first_input(call)); }},
      {"HardSigmoid", 6, lower_hard_sigmoid},
      {"HardSwish", 14, lower_activation<hard_swish>},
      {"Hardmax", 1, lower_softmax_like<hardmax>},
      {"LeakyRelu", 6, lower_leaky_relu},
      {"LogSoftmax", 1, lower_softmax_like<log_softmax>},
      {"Mish", 18, lower_activation<mish>},
      {"PRelu", 7, [](Call& call) { call.output(leaky_relu(call.input(0), call.input(1))); }},
      {"Relu", 6, lower_activation<relu>},
      {"Selu", 6, lower_selu},
      {"Shrink", 9, lower_shrink},
      {"Sigmoid", 6, lower_activation<sigmoid>},
      {"Softmax", 1, lower_softmax_like<plain_softmax>},
      {"Softplus", 1, lower_activation<softplus>},
      {"Softsign", 1, lower_activation<softsign>},
      {"SwiGLU", 28, [](Call& call) { call.output(swish_of_first_input(call) * call.input(1)); }},
      {"Swish", 24, [](Call& call) { call.output(swish_of_first_input(call)); }},
      {"Tanh", 6, lower_activation<tanh>},
      {"ThresholdedRelu", 10, [](Call& call) { call.output(thresholded_relu(call.input(0), call.real("alpha", 1))); }},
  };
}

}  // namespace modelc::onnx
