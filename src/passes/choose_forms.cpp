#include "passes/choose_forms.h"

#include <algorithm>

#include "passes/rewrite.h"

namespace modelc::passes {
namespace {

std::optional<ir::Value> pointwise_as_matmul(ir::Builder& builder, const ir::Node& node, const ir::Conv& conv) {
  const Shape kernel = builder.shape(node.inputs[1]);
  const std::array<int64_t, 2> none{0, 0};
  if (kernel[0] != 1 || kernel[1] != 1 || conv.groups != 1 || conv.pad_before != none || conv.pad_after != none) {
    return std::nullopt;
  }
  const ir::Value rows = builder.slice(node.inputs[0], 1, 0, node.type.shape[1], conv.stride[0]);
  return builder.matmul(builder.slice(rows, 2, 0, node.type.shape[2], conv.stride[1]), node.inputs[1]);
}

bool keeps_order(const ir::View& view, const Shape& from, const Shape& to) {
  if (element_count(from) != element_count(to)) return false;
  const std::vector<int64_t> from_strides = dense_strides(from);
  const std::vector<int64_t> to_strides = dense_strides(to);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const auto [source, step] = view.axes[axis];
    if (to[axis] > 1 && (source == ir::View::kBroadcast || step * from_strides[source] != to_strides[axis])) {
      return false;
    }
  }
  return true;
}

ir::Value concat_as_tree(ir::Builder& builder, std::vector<ir::Value> parts, int axis) {
  constexpr ptrdiff_t kMaxParts = 32;
  while (std::ssize(parts) > kMaxParts) {
    std::vector<ir::Value> joined;
    for (ptrdiff_t first = 0; first < std::ssize(parts); first += kMaxParts) {
      const ptrdiff_t end = std::min(first + kMaxParts, std::ssize(parts));
      joined.push_back(builder.concat({parts.begin() + first, parts.begin() + end}, axis));
    }
    parts = std::move(joined);
  }
  return builder.concat(std::move(parts), axis);
}

std::optional<ir::Value> choose_form(ir::Builder& builder, const ir::Node& node, ir::Value /*old*/) {
  if (const auto* conv = node.as<ir::Conv>()) return pointwise_as_matmul(builder, node, *conv);
  if (const auto* concat = node.as<ir::Concat>()) return concat_as_tree(builder, node.inputs, concat->axis);
  const auto* view = node.as<ir::View>();
  if (view != nullptr && keeps_order(*view, builder.shape(node.inputs[0]), node.type.shape)) {
    return builder.reshape(node.inputs[0], node.type.shape);
  }
  return std::nullopt;
}

}  // namespace

ir::Graph choose_forms(const ir::Graph& graph) { return rewrite(graph, choose_form); }

}  // namespace modelc::passes
