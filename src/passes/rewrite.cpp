#include "passes/rewrite.h"

#include "passes/prune.h"

namespace modelc::passes {

ir::Graph rewrite(const ir::Graph& graph, const Rule& rule) {
  ir::Graph result;
  ir::Builder builder(result);
  std::vector<ir::Value> replacement;
  for (ir::Value old = 0; old < graph.size(); ++old) {
    ir::Node node = graph[old];
    for (ir::Value& input : node.inputs) input = replacement[input];
    builder.set_origin(node.origin);
    const std::optional<ir::Value> rewritten = rule(builder, node, old);
    replacement.push_back(rewritten ? *rewritten : builder.add(node.op, node.inputs, node.type));
  }
  for (ir::Output output : graph.outputs) {
    output.value = replacement[output.value];
    if (output.ring) output.ring->slot = replacement[output.ring->slot];
    result.outputs.push_back(std::move(output));
  }
  return prune(result);
}

}  // namespace modelc::passes
