// Builder::add and the simplifications that it makes.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/builder.h"
#include "graph/constants.h"
#include "graph/evaluator.h"
#include "graph/views.h"

namespace modelc::ir {
namespace {

bool is_empty_value(const Graph& graph, Value value) { return graph[value].type.elements() == 0; }

// Brings a node to its normal form, in which equal operations compare equal.
void normalize_node(const Graph& graph, Node& node) {
  if (auto* view = std::get_if<View>(&node.op)) {
    const Node& operand = graph[node.inputs[0]];
    check_view(*view, operand.type.shape, node.type.shape);
    *view = normalized(std::move(*view), node.type.shape);
    if (const auto* first = operand.as<View>()) {
      *view = compose(*first, *view);
      node.inputs = operand.inputs;
    }
  } else if (node.is<Reshape>() && graph[node.inputs[0]].is<Reshape>()) {
    node.inputs = graph[node.inputs[0]].inputs;
  } else if (node.is<Concat>()) {
    std::erase_if(node.inputs, [&](Value part) { return is_empty_value(graph, part); });
  } else if (auto* reduce = std::get_if<Reduce>(&node.op)) {
    std::ranges::sort(reduce->axes);
    reduce->axes.erase(std::unique(reduce->axes.begin(), reduce->axes.end()), reduce->axes.end());
  }
}

// Whether `x fn constant` is x for every x. Adding a float's +0 is not: it turns -0 into +0.
bool is_neutral(const Graph& graph, Fn fn, Value constant) {
  if (fn != Fn::Add && fn != Fn::Sub && fn != Fn::Mul && fn != Fn::Div) return false;
  const std::optional<double> number = uniform_value(graph, constant);
  if (fn == Fn::Mul || fn == Fn::Div) return number == 1.0;
  return number == 0.0 && (!is_float(graph[constant].type.dtype) || std::signbit(*number) == (fn == Fn::Add));
}

// The operand that the node would merely repeat, if there is one.
std::optional<Value> unchanged_operand(const Graph& graph, const Node& node) {
  if (node.inputs.empty()) return std::nullopt;
  const Value first = node.inputs[0];
  const auto if_same_type = [&](Value operand) {
    return graph[operand].type == node.type ? std::optional(operand) : std::nullopt;
  };
  if (const auto* view = node.as<View>()) {
    if (is_identity(*view, graph[first].type.shape, node.type.shape)) return first;
  } else if (node.is<Reshape>() || node.is(Fn::Cast) || node.is<Concat>() || node.is<Pad>() || node.is<Reduce>()) {
    return if_same_type(first);
  } else if (node.is<Scan>()) {
    if (node.type.shape.back() == 1) return first;
  } else if (node.is<Scatter>()) {
    if (is_empty_value(graph, node.inputs[1])) return first;
  } else if (node.is(Fn::Select)) {
    if (const auto condition = uniform_value(graph, first)) return if_same_type(node.inputs[*condition != 0 ? 1 : 2]);
  } else if (node.is<Map>() && node.inputs.size() == 2) {
    const Fn fn = node.as<Map>()->fn;
    if (is_neutral(graph, fn, node.inputs[1])) return if_same_type(first);
    if ((fn == Fn::Add || fn == Fn::Mul) && is_neutral(graph, fn, first)) return if_same_type(node.inputs[1]);
  }
  return std::nullopt;
}

// The scalar that fills the result of a node which has an operand without elements.
Value filler_of(Builder& builder, const Node& node) {
  if (node.is<Pad>()) return node.inputs[1];
  const auto* reduce = node.as<Reduce>();
  MODELC_ASSERT(reduce != nullptr || node.is<Conv>() || node.is<MatMul>());
  switch (reduce != nullptr ? reduce->combine : Combine::Sum) {
    case Combine::Product: return builder.scalar(node.type.dtype, 1);
    case Combine::Min: return builder.scalar(node.type.dtype, HUGE_VAL);
    case Combine::Max: return builder.scalar(node.type.dtype, -HUGE_VAL);
    case Combine::Sum: break;
  }
  return builder.scalar(node.type.dtype, 0);
}

bool is_worth_folding(const Graph& graph, const Node& node) {
  constexpr int64_t kAlwaysFoldedElements = 1 << 18;
  constexpr int64_t kMostGrowth = 4;
  if (node.inputs.empty() || node.is<View>() || node.is<Reshape>()) return false;
  int64_t stored = 0;
  int64_t largest = node.type.elements();  // folding also spells out operands that are broadcast
  for (const Value input : node.inputs) {
    if (!is_constant(graph, input)) return false;
    const int64_t elements = graph[input].type.elements();
    stored += std::min(elements, constant_storage(graph, input).elements());
    largest = std::max(largest, elements);
  }
  return largest <= std::max(kAlwaysFoldedElements, kMostGrowth * stored);
}

}  // namespace

Value Builder::add(Op op, std::vector<Value> inputs, TensorType type) {
  type.dtype = compute_type(type.dtype);
  Node node{std::move(op), std::move(inputs), std::move(type), origin_};
  if (node.type.elements() == 0 && !node.is<Constant>()) return constant(Tensor(node.type));

  normalize_node(graph_, node);
  if (const std::optional<Value> same = unchanged_operand(graph_, node)) return *same;
  if (std::ranges::any_of(node.inputs, [&](Value operand) { return is_empty_value(graph_, operand); })) {
    return broadcast(filler_of(*this, node), node.type.shape);
  }
  if (is_worth_folding(graph_, node)) {
    std::vector<Tensor> operands;
    operands.reserve(node.inputs.size());
    for (const Value operand : node.inputs) operands.push_back(constant_value(graph_, operand));
    return constant(evaluate(node.op, operands, node.type));
  }
  if (const auto* read = node.as<Input>()) {
    const auto [entry, is_new] = inputs_.try_emplace(read->buffer, graph_.size());
    if (!is_new) {
      MODELC_ASSERT(graph_[entry->second].type == node.type);
      return entry->second;
    }
  }
  graph_.nodes.push_back(std::move(node));
  return graph_.size() - 1;
}

}  // namespace modelc::ir
