#include "passes/recognize_layer_norm.h"

#include <cmath>

#include "graph/constants.h"
#include "passes/rewrite.h"

namespace modelc::passes {
namespace {

using ir::Fn;

struct WithNumber {
  ir::Value operand;
  double number;
};

// Matches fn(operand, number), and for Add and Mul also fn(number, operand).
std::optional<WithNumber> match_number(const ir::Graph& graph, ir::Value value, Fn fn) {
  const ir::Node& node = graph[value];
  if (!node.is(fn)) return std::nullopt;
  for (int side = 0; side < (fn == Fn::Div ? 1 : 2); ++side) {
    const auto number = ir::uniform_value(graph, node.inputs[1 - side]);
    if (number && graph[node.inputs[side]].type == node.type) return WithNumber{node.inputs[side], *number};
  }
  return std::nullopt;
}

// A mean over the last `length` elements.
struct RowMean {
  ir::Value of;
  int64_t length;
};

std::optional<RowMean> match_row_mean(const ir::Graph& graph, ir::Value value) {
  std::optional<WithNumber> scaled = match_number(graph, value, Fn::Div);
  if (!scaled) {
    scaled = match_number(graph, value, Fn::Mul);
    if (!scaled) return std::nullopt;
    scaled->number = 1 / scaled->number;
  }
  const ir::Node& sum = graph[scaled->operand];
  if (!sum.is<ir::Reduce>() || sum.as<ir::Reduce>()->combine != ir::Combine::Sum) return std::nullopt;
  const Shape& shape = graph[sum.inputs[0]].type.shape;
  int64_t length = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (length > 1 && sum.type.shape[axis] > 1) return std::nullopt;
    length *= shape[axis] / sum.type.shape[axis];
  }
  if (!(std::abs(scaled->number / static_cast<double>(length) - 1) < 2e-7)) return std::nullopt;
  return RowMean{sum.inputs[0], length};
}

// `centred` divided by `deviation`, as one LayerNorm.
std::optional<ir::Value> as_layer_norm(ir::Builder& builder, ir::Value centred, ir::Value deviation) {
  const ir::Graph& graph = builder.graph();
  if (!graph[centred].is(Fn::Sub) || !graph[deviation].is(Fn::Sqrt)) return std::nullopt;
  const ir::Value x = graph[centred].inputs[0];
  const auto mean = match_row_mean(graph, graph[centred].inputs[1]);
  const auto epsilon = match_number(graph, graph[deviation].inputs[0], Fn::Add);
  if (!mean || mean->of != x || !epsilon) return std::nullopt;
  const auto variance = match_row_mean(graph, epsilon->operand);
  if (!variance || variance->length != mean->length) return std::nullopt;
  const ir::Node& square = graph[variance->of];
  if (!square.is(Fn::Mul) || square.inputs != std::vector{centred, centred}) return std::nullopt;

  const TensorType type = builder.type(x);
  const ir::Value rows = builder.reshape(x, {type.elements() / mean->length, mean->length});
  return builder.reshape(builder.layer_norm(rows, static_cast<float>(epsilon->number)), type.shape);
}

std::optional<ir::Value> recognize(ir::Builder& builder, const ir::Node& node, ir::Value /*old*/) {
  if (node.type.dtype != DType::F32) return std::nullopt;
  if (node.is(Fn::Div)) return as_layer_norm(builder, node.inputs[0], node.inputs[1]);
  if (!node.is(Fn::Mul)) return std::nullopt;
  for (int side = 0; side < 2; ++side) {
    const ir::Node reciprocal = builder.graph()[node.inputs[1 - side]];
    if (!reciprocal.is(Fn::Div) || ir::uniform_value(builder.graph(), reciprocal.inputs[0]) != 1.0) continue;
    if (builder.type(node.inputs[side]) != node.type) continue;
    if (auto norm = as_layer_norm(builder, node.inputs[side], reciprocal.inputs[1])) return norm;
  }
  return std::nullopt;
}

}  // namespace

ir::Graph recognize_layer_norm(const ir::Graph& graph) { return rewrite(graph, recognize); }

}  // namespace modelc::passes
