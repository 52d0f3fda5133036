#include "codegen/half_storage.h"

#include <algorithm>
#include <set>

#include "graph/constants.h"

namespace modelc::codegen {
namespace {

bool is_product(const ir::Node& node) { return node.is<ir::Conv>() || node.is<ir::MatMul>(); }

bool only_moves(const ir::Node& node) {
  return node.is<ir::Reshape>() || node.is<ir::View>() || node.is<ir::Concat>() || node.is<ir::Pad>() ||
         node.is<ir::Gather>();
}

// For each value, whether its elements reach a product unchanged.
std::vector<bool> find_product_operands(const Fusion& fusion) {
  const ir::Graph& graph = *fusion.graph;
  std::vector<bool> is_operand(graph.nodes.size());
  for (ir::Value value = graph.size() - 1; value >= 0; --value) {
    if (!is_product(graph[value]) && !(is_operand[value] && only_moves(graph[value]))) continue;
    for (const ir::Value input : graph[value].inputs) is_operand[input] = true;
  }
  return is_operand;
}

bool may_outgrow_half(const ir::Graph& graph, const ir::Node& node) {
  using ir::Fn;
  if (node.is(Fn::Mul)) return node.inputs[0] == node.inputs[1];
  if (node.is(Fn::Div)) return !ir::is_constant(graph, node.inputs[1]);
  if (node.is(Fn::Cast)) return size_of(graph[node.inputs[0]].type.dtype) > 1;
  return node.is(Fn::Pow) || node.is(Fn::Exp) || node.is(Fn::Sinh) || node.is(Fn::Cosh) || node.is(Fn::Tan) ||
         node.is<ir::Reduce>() || node.is<ir::Scan>();
}

}  // namespace

StorageType gpu_storage(const Fusion& fusion, Precision precision) {
  if (precision == Precision::Fp32) return {};
  const ir::Graph& graph = *fusion.graph;
  const std::vector<bool> is_operand = find_product_operands(fusion);
  std::set<ir::Value> halves;
  for (const Kernel& kernel : fusion.kernels) {
    const bool has_weights =
        kernel.anchor && is_product(graph[*kernel.anchor]) && ir::is_constant(graph, graph[*kernel.anchor].inputs[1]);
    const bool is_bounded =
        std::ranges::none_of(kernel.computed, [&](ir::Value value) { return may_outgrow_half(graph, graph[value]); });
    if (graph[kernel.root].type.dtype == DType::F32 && (is_operand[kernel.root] || has_weights) && is_bounded) {
      halves.insert(kernel.root);
    }
  }
  return [graph = fusion.graph, halves = std::move(halves)](ir::Value value) {
    return halves.contains(value) ? DType::F16 : (*graph)[value].type.dtype;
  };
}

}  // namespace modelc::codegen
