#include "passes/make_rings.h"

#include <map>
#include <set>

#include "passes/rewrite.h"

namespace modelc::passes {
namespace {

using Rings = std::map<std::string, artifact::Ring>;

TensorType head_type() { return {DType::I32, {1}}; }

bool drops_first_row(const ir::Graph& graph, ir::Value value, const std::string& buffer, int axis) {
  const ir::Node& node = graph[value];
  if (!node.is<ir::View>()) return false;
  const ir::Node& source = graph[node.inputs[0]];
  if (source.op != ir::Op(ir::Input{buffer}) || source.type.rank() != node.type.rank()) return false;
  ir::Graph pattern;
  ir::Builder builder(pattern);
  const ir::Value rest = builder.slice(builder.input(buffer, source.type), axis, 1, source.type.shape[axis] - 1);
  return pattern[rest].op == node.op && pattern[rest].type == node.type;
}

// The axis along which `output` appends one row to its own buffer.
std::optional<int> pushed_axis(const ir::Graph& graph, const ir::Output& output) {
  const ir::Node& node = graph[output.value];
  const auto* concat = node.as<ir::Concat>();
  if (concat == nullptr || node.inputs.size() != 2 || output.ring) return std::nullopt;
  if (graph[node.inputs[1]].type.shape[concat->axis] != 1) return std::nullopt;
  if (!drops_first_row(graph, node.inputs[0], output.buffer, concat->axis)) return std::nullopt;
  return concat->axis;
}

std::set<std::string> buffers_the_caller_sees(const artifact::Interface& interface) {
  std::set<std::string> names{interface.warped_buffer};
  for (const artifact::Port& port : interface.inputs) names.insert(port.buffer);
  for (const artifact::Port& port : interface.outputs) names.insert(port.buffer);
  return names;
}

Rings find_rings(const pipeline::Program& program) {
  std::map<std::string, int> writers;
  for (const pipeline::Stage& stage : program.stages) {
    for (const ir::Output& output : stage.graph.outputs) ++writers[output.buffer];
  }
  std::set<std::string> taken;
  for (const artifact::Buffer& buffer : program.buffers) taken.insert(buffer.name);

  const std::set<std::string> visible = buffers_the_caller_sees(program.interface);
  Rings rings;
  for (const pipeline::Stage& stage : program.stages) {
    for (const ir::Output& output : stage.graph.outputs) {
      const std::optional<int> axis = pushed_axis(stage.graph, output);
      if (!axis || writers[output.buffer] != 1 || visible.contains(output.buffer)) continue;
      std::string head = "head:" + output.buffer;
      while (!taken.insert(head).second) head += "'";
      rings[output.buffer] = {*axis, head};
    }
  }
  return rings;
}

// (head + offsets) % rows
ir::Value ring_positions(ir::Builder& builder, const artifact::Ring& ring, ir::Value offsets, int64_t rows) {
  const ir::Value ahead = builder.map(ir::Fn::Add, {builder.input(ring.head, head_type()), offsets});
  return builder.map(ir::Fn::Rem, {ahead, builder.scalar(DType::I32, static_cast<double>(rows))});
}

void write_single_rows(ir::Graph& graph, const Rings& rings) {
  ir::Builder builder(graph);
  const size_t count = graph.outputs.size();
  for (size_t i = 0; i < count; ++i) {
    const auto found = rings.find(graph.outputs[i].buffer);
    if (found == rings.end()) continue;
    const artifact::Ring& ring = found->second;
    const ir::Node pushed = graph[graph.outputs[i].value];
    builder.set_origin(pushed.origin);
    const ir::Value slot = builder.input(ring.head, head_type());
    graph.outputs[i].value = pushed.inputs[1];
    graph.outputs[i].ring = ir::RingSlot{ring.axis, slot, ring.head, pushed.type.shape[ring.axis]};
    const ir::Value one = builder.scalar(DType::I32, 1);
    builder.output(ring.head, ring_positions(builder, ring, one, pushed.type.shape[ring.axis]));
  }
}

ir::Graph read_oldest_first(const ir::Graph& graph, const Rings& rings) {
  return rewrite(graph, [&](ir::Builder& builder, const ir::Node& node, ir::Value) -> std::optional<ir::Value> {
    const auto* input = node.as<ir::Input>();
    if (input == nullptr || !rings.contains(input->buffer)) return std::nullopt;
    const artifact::Ring& ring = rings.at(input->buffer);
    const int64_t rows = node.type.shape[ring.axis];
    const ir::Value positions = ring_positions(builder, ring, builder.iota(DType::I32, rows), rows);
    return builder.gather(builder.input(input->buffer, node.type), positions, ring.axis);
  });
}

}  // namespace

pipeline::Program make_rings(pipeline::Program program) {
  const Rings rings = find_rings(program);
  for (pipeline::Stage& stage : program.stages) {
    write_single_rows(stage.graph, rings);
    stage.graph = read_oldest_first(stage.graph, rings);
  }
  for (artifact::Buffer& buffer : program.buffers) {
    if (rings.contains(buffer.name)) buffer.ring = rings.at(buffer.name);
  }
  for (const auto& [name, ring] : rings) program.buffers.push_back({ring.head, head_type()});
  return program;
}

}  // namespace modelc::passes
