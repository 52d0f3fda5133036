// The parts of onnx.proto that modelc uses. All text and tensor data are views into the bytes that were parsed.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnx/limits.h"

namespace modelc::onnx::proto {

// A TensorProto, left encoded until a node uses it.
struct Tensor {
  std::string_view name;
  std::string_view message;
};

struct Graph;

struct Attribute {
  // AttributeProto.AttributeType. Other values occur, and match nothing.
  enum class Kind : uint8_t { None, Float, Int, String, Tensor, Graph, Floats, Ints, Strings, Other };

  std::string_view name;
  std::string_view reference;  // inside a function: the caller's attribute that stands here
  Kind kind = Kind::None;
  float real = 0;
  int64_t integer = 0;
  std::string_view bytes;  // a string, or an encoded TensorProto
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  std::shared_ptr<const Graph> graph;
};

struct Node {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;  // empty for ONNX's own
  std::string_view overload;
  std::vector<std::string_view> inputs;  // an omitted one is empty
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
};

struct Dimension {
  std::optional<int64_t> extent;
  std::string_view symbol;
};

struct ValueInfo {
  std::string_view name;
  bool is_tensor = true;  // false for sequences, maps and optionals
  int element_type = 0;   // TensorProto.DataType, 0 if not given
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

struct Opset {
  std::string_view domain;
  int64_t version = 0;
};

struct Function {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Graph body;
  std::vector<Attribute> defaults;
  std::vector<Opset> opsets;
};

struct Model {
  Graph graph;
  std::vector<Opset> opsets;
  std::vector<Function> functions;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
};

// Throws Error if `bytes` is not a whole ModelProto within `limits`.
Model parse_model(std::string_view bytes, const Limits& limits);

// The node's name, or for a node without one the name of its first output.
std::string_view label_of(const Node& node);

}  // namespace modelc::onnx::proto
