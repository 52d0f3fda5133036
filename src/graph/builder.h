#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace modelc::ir {

// Appends checked nodes to a graph. Operands that do not fit throw Error with their types; the caller adds which node
// of the model was at fault. Axes are counted from 0.
//
// It simplifies as it goes, so a returned value may be an older node:
//  - Views of Views and Reshapes of Reshapes merge, and operations that change nothing vanish.
//  - Operations on constants are evaluated, except Views and Reshapes, which stay lazy so that weights are not copied,
//    and results much larger than their operands.
//  - A result without elements is a Constant, and no other node has an operand without elements.
//
// Adding a node invalidates references into the graph.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}

  const Graph& graph() const { return graph_; }
  TensorType type(Value value) const { return graph_[value].type; }
  Shape shape(Value value) const { return graph_[value].type.shape; }
  DType dtype(Value value) const { return graph_[value].type.dtype; }
  int rank(Value value) const { return graph_[value].type.rank(); }

  // Recorded in the nodes added from now on.
  void set_origin(std::string origin) { origin_ = std::move(origin); }

  // Any operation, with the result type that it has. The functions below infer the type and end here.
  Value add(Op op, std::vector<Value> inputs, TensorType type);

  // One node for each buffer, however often it is asked for.
  Value input(const std::string& buffer, TensorType type);
  void output(std::string buffer, Value value);

  Value constant(Tensor value);
  Value scalar(DType dtype, double value);  // rank 0
  Value iota(DType dtype, int64_t count);   // 0, 1, ..., count - 1

  // Broadcasts as NumPy does.
  Value map(Fn fn, std::vector<Value> operands);
  Value cast(Value x, DType dtype);

  Value reshape(Value x, Shape shape);
  Value view(Value x, View view, Shape shape);
  Value transpose(Value x, const std::vector<int>& permutation);  // result axis i is x's axis permutation[i]
  Value slice(Value x, int axis, int64_t start, int64_t count, int64_t step = 1);
  Value broadcast(Value x, const Shape& shape);
  // `axis` becomes the positions of a sliding window, and a new last axis its `size` taps.
  Value window(Value x, int axis, int64_t size, int64_t stride, int64_t dilation);
  Value concat(std::vector<Value> parts, int axis);
  Value pad(Value x, const std::vector<int64_t>& before, const std::vector<int64_t>& after, Value fill);
  Value gather(Value data, Value indices, int axis);
  Value scatter(Value data, Value indices, Value updates, std::optional<Combine> combine);

  Value reduce(Combine combine, Value x, std::vector<int> axes);
  Value scan(Combine combine, Value x);
  Value arg_sort(Value x, bool descending);

  Value conv(Value image, Value weights, const Conv& conv);
  // Operands of rank 2 or more; the one of lower rank gains leading axes.
  Value matmul(Value a, Value b);
  Value layer_norm(Value x, float epsilon);
  Value softmax(Value x);
  Value warp(Value frame, Value layout, Value matrix, const Warp& warp);

 private:
  Graph& graph_;
  std::string origin_;
  std::map<std::string, Value> inputs_;
};

}  // namespace modelc::ir
