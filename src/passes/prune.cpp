#include "passes/prune.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace modelc::passes {
namespace {

std::vector<bool> needed_nodes(const ir::Graph& graph) {
  std::vector<bool> needed(graph.nodes.size());
  for (const ir::Output& output : graph.outputs) {
    needed[output.value] = true;
    if (output.ring) needed[output.ring->slot] = true;
  }
  for (ir::Value value = graph.size() - 1; value >= 0; --value) {
    if (!needed[value]) continue;
    for (const ir::Value input : graph[value].inputs) needed[input] = true;
  }
  return needed;
}

// Equal nodes have equal keys, and few others share one.
using NodeKey = std::tuple<size_t, std::vector<ir::Value>, std::vector<int64_t>, std::string>;

// Small constants count as equal by their contents, large ones by their address.
constexpr size_t kComparedBytes = 64;

bool is_small_constant(const ir::Node& node) {
  return node.is<ir::Constant>() && node.as<ir::Constant>()->value.bytes().size() <= kComparedBytes;
}

NodeKey key_of(const ir::Node& node) {
  std::vector<int64_t> numbers;
  std::string text;
  if (const auto* input = node.as<ir::Input>()) text = input->buffer;
  if (const auto* view = node.as<ir::View>()) numbers = view->start;
  if (const auto* constant = node.as<ir::Constant>()) {
    const auto bytes = constant->value.bytes();
    numbers = {static_cast<int64_t>(constant->value.dtype())};
    if (is_small_constant(node)) {
      text.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    } else {
      numbers.push_back(reinterpret_cast<intptr_t>(bytes.data()));
    }
  }
  return {node.op.index(), node.inputs, std::move(numbers), std::move(text)};
}

}  // namespace

ir::Graph prune(const ir::Graph& graph) {
  const std::vector<bool> needed = needed_nodes(graph);
  ir::Graph result;
  std::vector<ir::Value> replacement(graph.nodes.size());
  std::map<NodeKey, std::vector<ir::Value>> seen;
  for (ir::Value value = 0; value < graph.size(); ++value) {
    if (!needed[value]) continue;
    ir::Node node = graph[value];
    for (ir::Value& input : node.inputs) input = replacement[input];
    std::vector<ir::Value>& alike = seen[key_of(node)];
    const auto same = std::find_if(alike.begin(), alike.end(), [&](ir::Value other) {
      return result[other].type == node.type && (is_small_constant(node) || result[other].op == node.op);
    });
    if (same != alike.end()) {
      replacement[value] = *same;
      continue;
    }
    replacement[value] = result.size();
    alike.push_back(result.size());
    result.nodes.push_back(std::move(node));
  }
  for (ir::Output output : graph.outputs) {
    output.value = replacement[output.value];
    if (output.ring) output.ring->slot = replacement[output.ring->slot];
    result.outputs.push_back(std::move(output));
  }
  return result;
}

}  // namespace modelc::passes
