// Writes small ONNX models. Each function gives encoded fields, and fields are joined with +.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "graph/evaluator.h"
#include "onnx/network.h"

namespace modelc::onnx::test {

using Names = std::vector<std::string>;
using Numbers = std::vector<double>;

// TensorProto.DataType
constexpr int kFloat = 1;
constexpr int kUint8 = 2;
constexpr int kInt32 = 6;
constexpr int kInt64 = 7;
constexpr int kString = 8;
constexpr int kBool = 9;
constexpr int kFloat16 = 10;
constexpr int kBFloat16 = 16;

std::string field(int tag, const std::string& bytes);
std::string field(int tag, int64_t value);

template <typename T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// Fields of a node.
std::string int_attribute(const std::string& name, int64_t value);
std::string ints_attribute(const std::string& name, const std::vector<int64_t>& values);
std::string float_attribute(const std::string& name, float value);
std::string text_attribute(const std::string& name, const std::string& value);
std::string graph_attribute(const std::string& name, const std::string& graph);
std::string domain(const std::string& name);

// A NodeProto, named after its first output.
std::string bare_node(const std::string& op, const Names& inputs, const Names& outputs, const std::string& more = "");

// Fields of a graph. A negative extent is the symbol "n".
std::string node(const std::string& op, const Names& inputs, const Names& outputs, const std::string& more = "");
std::string input(const std::string& name, const Shape& shape, int type = kFloat);
std::string output(const std::string& name);
std::string output(const std::string& name, const Shape& shape, int type = kFloat);
std::string initializer(const std::string& name, const Shape& shape, int type, const std::string& data_fields);
std::string floats(const std::string& name, const Shape& shape, const std::vector<float>& values);
std::string ints(const std::string& name, const Shape& shape, const std::vector<int64_t>& values);

// Fields of a model.
std::string model(const std::string& graph, int64_t opset = 20);
std::string function(const std::string& name, const Names& inputs, const Names& outputs, const Names& bare_nodes,
                     const std::string& more = "");  // of domain "local"

MappedFile in_memory(const std::string& bytes);
Network load(const std::string& model, const ImportOptions& options = {});

// The message of the Error that importing throws, or else "accepted".
std::string refusal(const std::string& model, const ImportOptions& options = {});

// The first output, for these values of the first input.
Numbers compute(const Network& network, const Numbers& x = {});
Shape output_shape(const Network& network);

}  // namespace modelc::onnx::test
