#pragma once

#include <algorithm>

#include "graph/printer.h"
#include "graph/tensors.h"

namespace modelc::passes_testing {

using graph_testing::Sketch;

inline int64_t count_named(const ir::Graph& graph, std::string_view name) {
  return std::count_if(graph.nodes.begin(), graph.nodes.end(),
                       [&](const ir::Node& node) { return ir::name_of(node.op) == name; });
}

// Runs `pass` on the graph that ends in `value`, and expects the same result from both.
template <typename Pass>
ir::Graph run_checked(Sketch& sketch, ir::Value value, const Pass& pass, double tolerance = 0) {
  const Tensor before = sketch.result(value);
  ir::Graph rewritten = pass(sketch.graph);
  ir::Buffers buffers = sketch.buffers;
  ir::evaluate(rewritten, buffers);
  EXPECT_EQ(buffers.at("result").type(), before.type());
  EXPECT_THAT(graph_testing::values_of(buffers.at("result")),
              testing::Pointwise(testing::DoubleNear(tolerance), graph_testing::values_of(before)));
  return rewritten;
}

}  // namespace modelc::passes_testing
