#include "onnx/model_text.h"

#include <protozero/pbf_writer.hpp>

#include "base/error.h"

namespace modelc::onnx::test {
namespace {

std::string repeated(int tag, const Names& values) {
  std::string bytes;
  for (const std::string& value : values) bytes += field(tag, value);
  return bytes;
}

std::string attribute(const std::string& name, int kind, const std::string& value) {
  return field(5, field(1, name) + field(20, kind) + value);
}

std::string value_info(const std::string& name, const Shape& shape, int type) {
  std::string dimensions;
  for (const int64_t extent : shape) dimensions += field(1, extent < 0 ? field(2, "n") : field(1, extent));
  return field(1, name) + field(2, field(1, field(1, type) + field(2, dimensions)));
}

}  // namespace

std::string field(int tag, const std::string& bytes) {
  std::string result;
  protozero::pbf_writer(result).add_bytes(tag, bytes);
  return result;
}

std::string field(int tag, int64_t value) {
  std::string result;
  protozero::pbf_writer(result).add_int64(tag, value);
  return result;
}

std::string int_attribute(const std::string& name, int64_t value) { return attribute(name, 2, field(3, value)); }

std::string ints_attribute(const std::string& name, const std::vector<int64_t>& values) {
  std::string fields;
  for (const int64_t value : values) fields += field(8, value);
  return attribute(name, 7, fields);
}

std::string float_attribute(const std::string& name, float value) {
  std::string fields;
  protozero::pbf_writer(fields).add_float(2, value);
  return attribute(name, 1, fields);
}

std::string text_attribute(const std::string& name, const std::string& value) {
  return attribute(name, 3, field(4, value));
}

std::string graph_attribute(const std::string& name, const std::string& graph) {
  return attribute(name, 5, field(6, graph));
}

std::string domain(const std::string& name) { return field(7, name); }

std::string bare_node(const std::string& op, const Names& inputs, const Names& outputs, const std::string& more) {
  return repeated(1, inputs) + repeated(2, outputs) + field(3, "node_" + outputs.front()) + field(4, op) + more;
}

std::string node(const std::string& op, const Names& inputs, const Names& outputs, const std::string& more) {
  return field(1, bare_node(op, inputs, outputs, more));
}

std::string input(const std::string& name, const Shape& shape, int type) {
  return field(11, value_info(name, shape, type));
}

std::string output(const std::string& name) { return field(12, field(1, name)); }

std::string output(const std::string& name, const Shape& shape, int type) {
  return field(12, value_info(name, shape, type));
}

std::string initializer(const std::string& name, const Shape& shape, int type, const std::string& data_fields) {
  std::string fields;
  for (const int64_t extent : shape) fields += field(1, extent);
  return field(5, fields + field(2, type) + field(8, name) + data_fields);
}

std::string floats(const std::string& name, const Shape& shape, const std::vector<float>& values) {
  return initializer(name, shape, kFloat, field(9, raw(values)));
}

std::string ints(const std::string& name, const Shape& shape, const std::vector<int64_t>& values) {
  return initializer(name, shape, kInt64, field(9, raw(values)));
}

std::string model(const std::string& graph, int64_t opset) {
  return field(1, 10) + field(7, graph) + field(8, field(2, opset));
}

std::string function(const std::string& name, const Names& inputs, const Names& outputs, const Names& bare_nodes,
                     const std::string& more) {
  return field(25, field(1, name) + repeated(4, inputs) + repeated(5, outputs) + repeated(7, bare_nodes) +
                       field(10, "local") + more);
}

MappedFile in_memory(const std::string& bytes) {
  const auto owner = std::make_shared<const std::string>(bytes);
  return {{owner, reinterpret_cast<const std::byte*>(owner->data())}, std::ssize(bytes)};
}

Network load(const std::string& model, const ImportOptions& options) {
  return import_network(in_memory(model), options);
}

std::string refusal(const std::string& model, const ImportOptions& options) {
  try {
    load(model, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

Numbers compute(const Network& network, const Numbers& x) {
  ir::Buffers buffers;
  if (!x.empty()) {
    const NamedType& first = network.inputs.front();
    buffers[first.name] =
        ir::evaluate(ir::Map{ir::Fn::Cast}, {Tensor::of({DType::F64, first.type.shape}, x)}, first.type);
  }
  ir::evaluate(network.graph, buffers);
  const Tensor& result = buffers.at(network.graph.outputs.front().buffer);
  Numbers values;
  for (int64_t i = 0; i < result.elements(); ++i) values.push_back(result.double_at(i));
  return values;
}

Shape output_shape(const Network& network) { return network.graph[network.graph.outputs.front().value].type.shape; }

}  // namespace modelc::onnx::test
