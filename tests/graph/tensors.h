// Small tensors and graphs for tests.
#pragma once

#include <gmock/gmock.h>

#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "graph/builder.h"
#include "graph/evaluator.h"

namespace modelc::graph_testing {

inline Tensor tensor_of(DType dtype, const Shape& shape, const std::vector<double>& values) {
  return ir::evaluate(ir::Map{ir::Fn::Cast}, {Tensor::of({DType::F64, shape}, values)}, {dtype, shape});
}

inline Tensor floats(const Shape& shape, const std::vector<double>& values) {
  return tensor_of(DType::F32, shape, values);
}

// 0, 1, 2, ...
inline Tensor counting(const Shape& shape, DType dtype = DType::F32) {
  std::vector<double> values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i);
  return tensor_of(dtype, shape, values);
}

// Whole numbers from -4 to 4, whose sums of products are exact in any order.
inline Tensor small_integers(const Shape& shape, unsigned seed, DType dtype = DType::F32) {
  std::mt19937 random(seed);
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = static_cast<double>(random() % 9) - 4;
  return tensor_of(dtype, shape, values);
}

inline std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = tensor.double_at(static_cast<int64_t>(i));
  return values;
}

// The message of the Error that `body` throws.
template <typename Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// A graph under construction, with contents for its inputs.
struct Sketch {
  ir::Graph graph;
  ir::Builder builder{graph};
  ir::Buffers buffers;

  ir::Value given(const Tensor& contents) {
    const std::string name = "x" + std::to_string(buffers.size());
    buffers[name] = contents;
    return builder.input(name, contents.type());
  }

  Tensor result(ir::Value value) {
    graph.outputs = {{"result", value}};
    ir::Buffers after = buffers;
    ir::evaluate(graph, after);
    return after.at("result");
  }

  std::vector<double> values(ir::Value value) { return values_of(result(value)); }
};

}  // namespace modelc::graph_testing
