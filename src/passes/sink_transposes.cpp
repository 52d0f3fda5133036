#include "passes/sink_transposes.h"

#include <algorithm>
#include <numeric>

#include "graph/constants.h"
#include "passes/rewrite.h"

namespace modelc::passes {
namespace {

using Permutation = std::vector<int>;

Permutation inverse(const Permutation& permutation) {
  Permutation result(permutation.size());
  for (size_t axis = 0; axis < permutation.size(); ++axis) result[permutation[axis]] = static_cast<int>(axis);
  return result;
}

template <typename T>
std::vector<T> permuted(const std::vector<T>& values, const Permutation& permutation) {
  std::vector<T> result;
  for (const int axis : permutation) result.push_back(values[axis]);
  return result;
}

// The transpose that puts a View's axes in the order of its operand's, unless they are so already.
std::optional<Permutation> order_in_memory(const ir::Graph& graph, ir::Value value) {
  const ir::Node& node = graph[value];
  const auto* view = node.as<ir::View>();
  if (view == nullptr || ir::is_constant(graph, value)) return std::nullopt;
  std::vector<int> moving;
  for (int axis = 0; axis < node.type.rank(); ++axis) {
    if (node.type.shape[axis] > 1 && view->axes[axis].source != ir::View::kBroadcast) moving.push_back(axis);
  }
  std::vector<int> sorted = moving;
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](int a, int b) { return view->axes[a].source < view->axes[b].source; });
  if (sorted == moving) return std::nullopt;
  Permutation order(node.type.rank());
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

// The order that suits `node`: that of its first transposed operand, not counting small ones that are broadcast.
std::optional<Permutation> preferred_order(const ir::Graph& graph, const ir::Node& node) {
  for (const ir::Value input : node.inputs) {
    if (node.is<ir::Map>() && graph[input].type.shape != node.type.shape) continue;
    if (auto order = order_in_memory(graph, input)) return order;
  }
  return std::nullopt;
}

ir::Op reordered(const ir::Node& node, const Permutation& order) {
  const Permutation place_of = inverse(order);
  if (const auto* concat = node.as<ir::Concat>()) return ir::Concat{place_of[concat->axis]};
  if (const auto* pad = node.as<ir::Pad>()) return ir::Pad{permuted(pad->before, order)};
  if (const auto* reduce = node.as<ir::Reduce>()) {
    ir::Reduce result = *reduce;
    for (int& axis : result.axes) axis = place_of[axis];
    std::sort(result.axes.begin(), result.axes.end());
    return result;
  }
  return node.op;
}

// A Reshape that only adds or drops axes of extent 1 would hide a transposed operand, so it joins that View.
std::optional<ir::Value> join_view(ir::Builder& builder, const ir::Node& reshape) {
  const ir::Value source = reshape.inputs[0];
  if (!order_in_memory(builder.graph(), source)) return std::nullopt;
  const Shape from = builder.shape(source);
  ir::View view{{}, std::vector<int64_t>(from.size())};
  size_t next = 0;
  for (const int64_t extent : reshape.type.shape) {
    if (extent == 1) {
      view.axes.emplace_back();
      continue;
    }
    while (from[next] == 1) ++next;
    if (from[next] != extent) return std::nullopt;
    view.axes.push_back({static_cast<int>(next++), 1});
  }
  return builder.view(source, view, reshape.type.shape);
}

std::optional<ir::Value> sink(ir::Builder& builder, const ir::Node& node, ir::Value /*old*/) {
  if (node.is<ir::Reshape>()) return join_view(builder, node);
  if (!node.is<ir::Map>() && !node.is<ir::Reduce>() && !node.is<ir::Concat>() && !node.is<ir::Pad>()) {
    return std::nullopt;
  }
  const std::optional<Permutation> order = preferred_order(builder.graph(), node);
  if (!order) return std::nullopt;
  std::vector<ir::Value> inputs = node.inputs;
  const size_t transposed = node.is<ir::Pad>() ? 1 : inputs.size();  // a Pad's fill is a scalar
  for (size_t i = 0; i < transposed; ++i) inputs[i] = builder.transpose(inputs[i], *order);
  const TensorType type{node.type.dtype, permuted(node.type.shape, *order)};
  return builder.transpose(builder.add(reordered(node, *order), inputs, type), inverse(*order));
}

}  // namespace

ir::Graph sink_transposes(const ir::Graph& graph) { return rewrite(graph, sink); }

}  // namespace modelc::passes
