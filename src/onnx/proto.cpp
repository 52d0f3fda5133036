#include "onnx/proto.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/wire.h"

namespace modelc::onnx::proto {
namespace {

using wire::delimited;
using wire::fixed32;
using wire::Reader;
using wire::varint;
using wire::view;

std::string_view read_domain(Reader& field) {
  const std::string_view domain = view(field);
  return domain == "ai.onnx" ? std::string_view() : domain;
}

Opset read_opset(Reader message) {
  Opset opset;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case delimited(1): opset.domain = read_domain(message); break;
      case varint(2): opset.version = message.get_int64(); break;
      default: message.skip();
    }
  }
  return opset;
}

Tensor read_tensor_name(std::string_view bytes) {
  Tensor tensor{.message = bytes};
  for (Reader message = wire::open(bytes); message.next(8, protozero::pbf_wire_type::length_delimited);) {
    tensor.name = view(message);
  }
  return tensor;
}

Dimension read_dimension(Reader message) {
  Dimension dimension;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): dimension.extent = message.get_int64(); break;
      case delimited(2): dimension.symbol = view(message); break;
      default: message.skip();
    }
  }
  if (dimension.extent == -1) dimension.extent.reset();  // how some exporters write an unknown extent
  return dimension;
}

// A message of two bytes becomes a struct of two hundred, so their number is bounded as well as the file's size.
class ModelParser {
 public:
  explicit ModelParser(const Limits& limits) : limits_(limits) {}

  Model model(Reader message) {
    Model result;
    bool has_graph = false;
    while (next(message)) {
      switch (message.tag_and_type()) {
        case delimited(7):
          read_graph(message.get_message(), result.graph, 0);
          has_graph = true;
          break;
        case delimited(8): result.opsets.push_back(read_opset(message.get_message())); break;
        case delimited(14): result.metadata.push_back(wire::key_and_value(message.get_message())); break;
        case delimited(25): result.functions.push_back(function(message.get_message())); break;
        default: message.skip();
      }
    }
    if (!has_graph) fail("it holds no graph, so it is cut short or not an ONNX model");
    if (result.opsets.empty()) fail("it names no opset, so it is cut short or not an ONNX model");
    return result;
  }

 private:
  bool next(Reader& message) {
    constexpr int64_t kFieldsPerNode = 32;
    if (++fields_ > limits_.nodes * kFieldsPerNode) {
      fail("it has more than {} fields, which is the limit", limits_.nodes * kFieldsPerNode);
    }
    return message.next();
  }

  void read_graph(Reader message, Graph& graph, int depth) {
    if (depth > limits_.nesting) fail("its subgraphs nest more than {} deep, which is the limit", limits_.nesting);
    while (next(message)) {
      switch (message.tag_and_type()) {
        case delimited(1): graph.nodes.push_back(node(message.get_message(), depth)); break;
        case delimited(5): graph.initializers.push_back(read_tensor_name(view(message))); break;
        case delimited(11): graph.inputs.push_back(value_info(message.get_message())); break;
        case delimited(12): graph.outputs.push_back(value_info(message.get_message())); break;
        case delimited(15): fail("it has a sparse initializer, which is not supported");
        default: message.skip();
      }
    }
  }

  Node node(Reader message, int depth) {
    if (++nodes_ > limits_.nodes) fail("it has more than {} nodes, which is the limit", limits_.nodes);
    Node result;
    while (next(message)) {
      switch (message.tag_and_type()) {
        case delimited(1): result.inputs.push_back(view(message)); break;
        case delimited(2): result.outputs.push_back(view(message)); break;
        case delimited(3): result.name = view(message); break;
        case delimited(4): result.op_type = view(message); break;
        case delimited(5): result.attributes.push_back(attribute(message.get_message(), depth)); break;
        case delimited(7): result.domain = read_domain(message); break;
        case delimited(8): result.overload = view(message); break;
        default: message.skip();
      }
    }
    return result;
  }

  Attribute attribute(Reader message, int depth) {
    Attribute result;
    while (next(message)) {
      switch (message.tag_and_type()) {
        case delimited(1): result.name = view(message); break;
        case fixed32(2): result.real = message.get_float(); break;
        case varint(3): result.integer = message.get_int64(); break;
        case delimited(4):
        case delimited(5): result.bytes = view(message); break;
        case delimited(6): {
          auto graph = std::make_shared<Graph>();
          read_graph(message.get_message(), *graph, depth + 1);
          result.graph = std::move(graph);
          break;
        }
        case fixed32(7): result.reals.push_back(message.get_float()); break;
        case delimited(7): append_packed_floats(view(message), result.reals); break;
        case varint(8):
        case delimited(8): wire::append_integers(message, result.integers); break;
        case delimited(9): result.strings.push_back(view(message)); break;
        case varint(20):
          result.kind = static_cast<Attribute::Kind>(
              std::min(message.get_uint64(), static_cast<uint64_t>(Attribute::Kind::Other)));
          break;
        case delimited(21): result.reference = view(message); break;
        default: message.skip();
      }
    }
    if (result.name.empty()) fail("it has an attribute without a name");
    return result;
  }

  static void append_packed_floats(std::string_view bytes, std::vector<float>& values) {
    if (bytes.size() % sizeof(float) != 0) throw protozero::invalid_length_exception();
    const size_t count = values.size();
    values.resize(count + bytes.size() / sizeof(float));
    std::copy(bytes.begin(), bytes.end(), reinterpret_cast<char*>(values.data() + count));
  }

  ValueInfo value_info(Reader message) {
    ValueInfo info;
    while (next(message)) {
      switch (message.tag_and_type()) {
        case delimited(1): info.name = view(message); break;
        case delimited(2): read_type(message.get_message(), info); break;
        default: message.skip();
      }
    }
    return info;
  }

  void read_type(Reader message, ValueInfo& info) {
    while (next(message)) {
      switch (message.tag_and_type()) {
        case delimited(1): read_tensor_type(message.get_message(), info); break;
        case delimited(4):
        case delimited(5):
        case delimited(7):
        case delimited(8):
        case delimited(9): info.is_tensor = false; [[fallthrough]];
        default: message.skip();
      }
    }
  }

  void read_tensor_type(Reader message, ValueInfo& info) {
    while (next(message)) {
      switch (message.tag_and_type()) {
        case varint(1): info.element_type = message.get_int32(); break;
        case delimited(2): info.shape = shape(message.get_message()); break;
        default: message.skip();
      }
    }
  }

  std::vector<Dimension> shape(Reader message) {
    std::vector<Dimension> dimensions;
    while (next(message)) {
      if (message.tag_and_type() == delimited(1)) {
        dimensions.push_back(read_dimension(message.get_message()));
      } else {
        message.skip();
      }
    }
    return dimensions;
  }

  Function function(Reader message) {
    Function result;
    while (next(message)) {
      switch (message.tag_and_type()) {
        case delimited(1): result.name = view(message); break;
        case delimited(4): result.body.inputs.push_back({.name = view(message)}); break;
        case delimited(5): result.body.outputs.push_back({.name = view(message)}); break;
        case delimited(7): result.body.nodes.push_back(node(message.get_message(), 0)); break;
        case delimited(9): result.opsets.push_back(read_opset(message.get_message())); break;
        case delimited(10): result.domain = read_domain(message); break;
        case delimited(11): result.defaults.push_back(attribute(message.get_message(), 0)); break;
        case delimited(13): result.overload = view(message); break;
        default: message.skip();
      }
    }
    return result;
  }

  Limits limits_;
  int64_t fields_ = 0;
  int64_t nodes_ = 0;
};

}  // namespace

Model parse_model(std::string_view bytes, const Limits& limits) {
  if (std::ssize(bytes) > limits.file_bytes) {
    fail("it has {} bytes and the limit is {}; save the weights as external data", bytes.size(), limits.file_bytes);
  }
  try {
    return ModelParser(limits).model(wire::open(bytes));
  } catch (const protozero::end_of_buffer_exception&) {
    fail("it is cut short or not an ONNX model: a field runs past the end of the data");
  } catch (const protozero::exception& error) {
    fail("it is damaged or not an ONNX model ({})", error.what());
  }
}

std::string_view label_of(const Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
}

}  // namespace modelc::onnx::proto
