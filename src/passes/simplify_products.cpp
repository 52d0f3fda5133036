#include "passes/simplify_products.h"

#include <algorithm>
#include <cmath>

#include "graph/constants.h"
#include "passes/rewrite.h"

namespace modelc::passes {
namespace {

using ir::Fn;

// Multiplying the weights together must not slow the compile down.
constexpr double kMaxComposedTerms = 4e9;

// Far enough from float32's limits that neither a reciprocal nor a product of weights can leave them.
bool is_moderate_constant(const ir::Graph& graph, ir::Value value, float smallest) {
  if (!ir::is_constant(graph, value) || graph[value].type.dtype != DType::F32) return false;
  const Tensor numbers = ir::constant_storage(graph, value).widened();
  return std::all_of(numbers.data<float>(), numbers.data<float>() + numbers.elements(),
                     [&](float x) { return std::abs(x) >= smallest && std::abs(x) <= 1e9F; });
}

bool has_one_constant_matrix(const ir::Graph& graph, const ir::Node& node) {
  if (!node.is<ir::MatMul>() || !ir::is_constant(graph, node.inputs[1])) return false;
  const TensorType& weights = graph[node.inputs[1]].type;
  return weights.elements() == weights.shape[weights.rank() - 2] * weights.shape.back();
}

int64_t weight_bytes(const ir::Graph& graph, const ir::Node& product) {
  return graph[product.inputs[1]].type.elements() * size_of(ir::constant_storage(graph, product.inputs[1]).dtype());
}

// Whether `sum` is a product plus a bias that is better folded into the products that are its only users.
bool should_compose(const ir::Graph& graph, ir::Value sum, const std::vector<std::vector<ir::Value>>& users) {
  if (!graph[sum].is(Fn::Add) || users[sum].empty()) return false;
  const ir::Node& first = graph[graph[sum].inputs[0]];
  const ir::Value bias = graph[sum].inputs[1];
  if (!has_one_constant_matrix(graph, first) || users[graph[sum].inputs[0]].size() != 1) return false;
  const int64_t depth = graph[first.inputs[0]].type.shape.back();
  const int64_t hidden = first.type.shape.back();
  if (first.type != graph[sum].type || graph[bias].type.elements() != hidden ||
      graph[bias].type.shape.back() != hidden) {
    return false;
  }
  int64_t columns = 0;
  int64_t bytes = weight_bytes(graph, first);
  for (const ir::Value user : users[sum]) {
    if (user == graph.size() || !has_one_constant_matrix(graph, graph[user])) return false;
    columns += graph[user].type.shape.back();
    bytes += weight_bytes(graph, graph[user]);
  }
  const double terms = static_cast<double>(depth * hidden) * static_cast<double>(columns);
  if (4 * depth * columns >= bytes || terms > kMaxComposedTerms) return false;
  const auto is_moderate = [&](ir::Value user) { return is_moderate_constant(graph, graph[user].inputs[1], 0); };
  return is_moderate_constant(graph, bias, 0) && is_moderate(graph[sum].inputs[0]) &&
         std::all_of(users[sum].begin(), users[sum].end(), is_moderate);
}

std::optional<ir::Value> compose(ir::Builder& builder, const ir::Node& second) {
  const ir::Node sum = builder.graph()[second.inputs[0]];
  if (!sum.is(Fn::Add) || !has_one_constant_matrix(builder.graph(), builder.graph()[sum.inputs[0]]))
    return std::nullopt;
  const std::vector<ir::Value> first = builder.graph()[sum.inputs[0]].inputs;
  const ir::Value weights = builder.matmul(first[1], second.inputs[1]);
  const ir::Value bias = builder.matmul(sum.inputs[1], second.inputs[1]);
  return builder.map(Fn::Add, {builder.matmul(first[0], weights), bias});
}

std::optional<ir::Value> multiply_by_reciprocal(ir::Builder& builder, const ir::Node& conv) {
  const ir::Node image = builder.graph()[conv.inputs[0]];
  const ir::Node division = image.is<ir::View>() ? builder.graph()[image.inputs[0]] : image;
  if (!division.is(Fn::Div) || !is_moderate_constant(builder.graph(), division.inputs[1], 1e-9F)) return std::nullopt;
  const ir::Value reciprocal = builder.map(Fn::Div, {builder.scalar(DType::F32, 1), division.inputs[1]});
  ir::Value scaled = builder.map(Fn::Mul, {division.inputs[0], reciprocal});
  if (image.is<ir::View>()) scaled = builder.add(image.op, {scaled}, image.type);
  return builder.add(conv.op, {scaled, conv.inputs[1]}, conv.type);
}

// One number, so near to 1 that sums stay within float32's range whether or not they include it.
bool is_modest_scale(const ir::Graph& graph, ir::Value value) {
  if (graph[value].type.elements() != 1 || !is_moderate_constant(graph, value, 1e-3F)) return false;
  return std::abs(*ir::constant_storage(graph, value).widened().data<float>()) <= 1e3F;
}

// A view of a linear layer's result. That is stored in any case, so its range is known to suit its type, whereas a
// scale on an input may be what makes it fit in a half.
bool is_part_of_projection(const ir::Graph& graph, ir::Value value) {
  bool is_viewed = false;
  for (; graph[value].is<ir::Reshape>() || graph[value].is<ir::View>(); value = graph[value].inputs[0]) {
    is_viewed = is_viewed || graph[value].is<ir::View>();
  }
  if (graph[value].is(Fn::Add)) value = graph[value].inputs[0];
  return is_viewed && graph[value].is<ir::MatMul>();
}

// A scale after a product is part of its epilogue, and one on a slice would be a kernel of its own.
std::optional<ir::Value> scale_afterwards(ir::Builder& builder, const ir::Node& product) {
  std::vector<ir::Value> operands = product.inputs;
  std::vector<ir::Value> scales;
  for (ir::Value& operand : operands) {
    const ir::Graph& graph = builder.graph();
    const ir::Node view = graph[operand];
    const ir::Node scaled = view.is<ir::View>() ? graph[view.inputs[0]] : view;
    if (!scaled.is(Fn::Mul) || !is_modest_scale(graph, scaled.inputs[1]) ||
        !is_part_of_projection(graph, scaled.inputs[0]))
      continue;
    const ir::Value plain = builder.reshape(scaled.inputs[0], scaled.type.shape);
    operand = view.is<ir::View>() ? builder.add(view.op, {plain}, view.type) : plain;
    scales.push_back(builder.reshape(scaled.inputs[1], {}));
  }
  if (scales.empty()) return std::nullopt;
  return builder.map(Fn::Mul, {builder.add(product.op, operands, product.type),
                               scales.size() == 1 ? scales[0] : builder.map(Fn::Mul, scales)});
}

}  // namespace

ir::Graph simplify_products(const ir::Graph& graph) {
  std::vector<std::vector<ir::Value>> users(graph.nodes.size());
  for (ir::Value value = 0; value < graph.size(); ++value) {
    for (const ir::Value input : graph[value].inputs) users[input].push_back(value);
  }
  for (const ir::Output& output : graph.outputs) users[output.value].push_back(graph.size());
  std::vector<bool> composes(graph.nodes.size());
  for (ir::Value value = 0; value < graph.size(); ++value) {
    // A product that is itself being rewritten is left out of the next composition.
    composes[value] = should_compose(graph, value, users) && !composes[graph[graph[value].inputs[0]].inputs[0]];
  }
  return rewrite(graph, [&](ir::Builder& builder, const ir::Node& node, ir::Value old) -> std::optional<ir::Value> {
    if (node.is<ir::Conv>()) return multiply_by_reciprocal(builder, node);
    if (node.is<ir::MatMul>() && composes[graph[old].inputs[0]]) return compose(builder, node);
    return node.is<ir::MatMul>() ? scale_afterwards(builder, node) : std::nullopt;
  });
}

}  // namespace modelc::passes
