#include "passes/narrow.h"

#include <algorithm>

#include "passes/rewrite.h"

namespace modelc::passes {
namespace {

struct Interval {
  int64_t begin = 0;
  int64_t end = 0;
};
using Box = std::vector<Interval>;

Box whole_box(const Shape& shape) {
  Box box;
  for (const int64_t extent : shape) box.push_back({0, extent});
  return box;
}

Shape shape_of(const Box& box) {
  Shape shape;
  for (const Interval& interval : box) shape.push_back(interval.end - interval.begin);
  return shape;
}

// What a node computes, and what it then reads of each operand: nothing, for a part of a Concat that falls outside.
struct Region {
  Box result;
  std::vector<std::optional<Box>> operands;
};

// The operand's first `count` axes follow the result's, unless they are broadcast or reduced.
void follow_axes(Box& operand, const Box& result, const Shape& result_shape, int count) {
  for (int axis = 0; axis < count; ++axis) {
    if (operand[axis].end == result_shape[axis]) operand[axis] = result[axis];
  }
}

Box read_by_view(const ir::View& view, const Box& result) {
  Box box;
  for (const int64_t start : view.start) box.push_back({start, start + 1});
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const auto [source, step] = view.axes[axis];
    if (source == ir::View::kBroadcast) continue;
    const int64_t first = step * result[axis].begin;
    const int64_t last = step * (result[axis].end - 1);
    box[source].begin += std::min(first, last);
    box[source].end += std::max(first, last);
  }
  return box;
}

// Only an axis that a Reshape leaves as it is can be narrowed.
void narrow_reshape(Region& region, const Box& wanted, const Shape& from, const Shape& to) {
  const std::vector<int64_t> from_strides = dense_strides(from);
  const std::vector<int64_t> to_strides = dense_strides(to);
  for (size_t a = 0; a < to.size(); ++a) {
    for (size_t b = 0; b < from.size(); ++b) {
      if (to[a] > 1 && to[a] == from[b] && to_strides[a] == from_strides[b]) {
        region.result[a] = region.operands[0].value()[b] = wanted[a];
      }
    }
  }
}

void narrow_concat(Region& region, int axis) {
  const Interval wanted = region.result[axis];
  int64_t offset = 0;
  for (std::optional<Box>& part : region.operands) {
    const int64_t extent = part.value()[axis].end;
    Box box = region.result;
    box[axis] = {std::max<int64_t>(wanted.begin - offset, 0), std::min(wanted.end - offset, extent)};
    part = box[axis].begin < box[axis].end ? std::optional(box) : std::nullopt;
    offset += extent;
  }
}

void narrow_gather(Region& region, int axis) {
  Box& data = region.operands[0].value();
  Box& indices = region.operands[1].value();
  const auto first_index_axis = region.result.begin() + axis;
  const auto end_index_axis = first_index_axis + std::ssize(indices);
  std::copy(region.result.begin(), first_index_axis, data.begin());
  std::copy(first_index_axis, end_index_axis, indices.begin());
  std::copy(end_index_axis, region.result.end(), data.begin() + axis + 1);
}

Region region_of(const ir::Graph& graph, const ir::Node& node, const Box& wanted) {
  const Shape& shape = node.type.shape;
  const int rank = node.type.rank();
  Region region{wanted, {}};
  for (const ir::Value input : node.inputs) region.operands.emplace_back(whole_box(graph[input].type.shape));
  const auto operand = [&](size_t i) -> Box& { return region.operands[i].value(); };

  if (node.is<ir::Map>() || node.is<ir::Reduce>()) {
    for (size_t i = 0; i < node.inputs.size(); ++i) follow_axes(operand(i), wanted, shape, rank);
  } else if (node.is<ir::LayerNorm>() || node.is<ir::Softmax>() || node.is<ir::Scan>() || node.is<ir::ArgSort>()) {
    region.result.back() = {0, shape.back()};
    operand(0) = region.result;
  } else if (node.is<ir::MatMul>()) {
    follow_axes(operand(0), wanted, shape, rank - 1);
    follow_axes(operand(1), wanted, shape, rank - 2);
    operand(1).back() = wanted.back();
  } else if (const auto* view = node.as<ir::View>()) {
    operand(0) = read_by_view(*view, wanted);
  } else if (const auto* concat = node.as<ir::Concat>()) {
    narrow_concat(region, concat->axis);
  } else if (const auto* gather = node.as<ir::Gather>()) {
    narrow_gather(region, gather->axis);
  } else {
    region.result = whole_box(shape);
    if (node.is<ir::Reshape>()) narrow_reshape(region, wanted, graph[node.inputs[0]].type.shape, shape);
  }
  return region;
}

void include(std::optional<Box>& wanted, const Box& box) {
  if (!wanted) wanted = box;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    Interval& interval = (*wanted)[axis];
    interval = {std::min(interval.begin, box[axis].begin), std::max(interval.end, box[axis].end)};
  }
}

std::vector<std::optional<Region>> find_regions(const ir::Graph& graph) {
  std::vector<std::optional<Box>> wanted(graph.nodes.size());
  for (const ir::Output& output : graph.outputs) {
    wanted[output.value] = whole_box(graph[output.value].type.shape);
    if (output.ring) wanted[output.ring->slot] = whole_box({1});
  }
  std::vector<std::optional<Region>> regions(graph.nodes.size());
  for (ir::Value value = graph.size() - 1; value >= 0; --value) {
    const std::optional<Box>& box = wanted[value];
    if (!box) continue;
    const Region& region = regions[value].emplace(region_of(graph, graph[value], *box));
    for (size_t i = 0; i < region.operands.size(); ++i) {
      if (const std::optional<Box>& read = region.operands[i]) include(wanted[graph[value].inputs[i]], *read);
    }
  }
  return regions;
}

// The part `wanted` of a value that holds the part `held`.
ir::Value crop(ir::Builder& builder, ir::Value value, const Box& held, const Box& wanted) {
  if (shape_of(held) == shape_of(wanted)) return value;
  ir::View view;
  for (size_t axis = 0; axis < held.size(); ++axis) {
    view.axes.push_back({static_cast<int>(axis), 1});
    view.start.push_back(wanted[axis].begin - held[axis].begin);
  }
  return builder.view(value, view, shape_of(wanted));
}

ir::View shifted_view(ir::View view, const Box& result, const Box& operand) {
  for (size_t axis = 0; axis < operand.size(); ++axis) view.start[axis] -= operand[axis].begin;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const auto [source, step] = view.axes[axis];
    if (source != ir::View::kBroadcast) view.start[source] += step * result[axis].begin;
  }
  return view;
}

// A View that stays within one part of a Concat reads that part, and so need not wait for the others.
ir::Value past_concat(ir::Builder& builder, ir::Value value) {
  const ir::Node node = builder.graph()[value];
  if (!node.is<ir::View>() || !builder.graph()[node.inputs[0]].is<ir::Concat>()) return value;
  const ir::Node& joined = builder.graph()[node.inputs[0]];
  const int axis = joined.as<ir::Concat>()->axis;
  ir::View view = *node.as<ir::View>();
  const Interval read = read_by_view(view, whole_box(node.type.shape))[axis];
  int64_t begin = 0;
  for (const ir::Value part : joined.inputs) {
    const int64_t end = begin + builder.shape(part)[axis];
    if (begin <= read.begin && read.end <= end) {
      view.start[axis] -= begin;
      return builder.view(part, std::move(view), node.type.shape);
    }
    begin = end;
  }
  return value;
}

}  // namespace

ir::Graph narrow(const ir::Graph& graph) {
  const std::vector<std::optional<Region>> regions = find_regions(graph);
  return rewrite(graph, [&](ir::Builder& builder, const ir::Node& node, ir::Value old) {
    const std::optional<Region>& region = regions[old];
    if (!region) return builder.scalar(DType::F32, 0);  // nothing reads it
    std::vector<ir::Value> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (const std::optional<Box>& read = region->operands[i]) {
        inputs.push_back(crop(builder, node.inputs[i], regions[graph[old].inputs[i]].value().result, *read));
      }
    }
    const auto* view = node.as<ir::View>();
    const ir::Op op = view != nullptr ? shifted_view(*view, region->result, region->operands[0].value()) : node.op;
    return past_concat(builder, builder.add(op, inputs, {node.type.dtype, shape_of(region->result)}));
  });
}

}  // namespace modelc::passes
