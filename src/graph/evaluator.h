// Computes a graph in plain C++. It shares nothing with the code generators, so it is the check on them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace modelc::ir {

using Buffers = std::map<std::string, Tensor>;

// One operation other than Input. Operands may be stored as F16 or BF16. A View or Reshape keeps its operand's
// storage type; every other result has `type`.
Tensor evaluate(const Op& op, const std::vector<Tensor>& operands, const TensorType& type);

// Runs one stage: reads its Inputs from `buffers`, where a missing buffer is all zeros, and then stores its outputs
// there. A value is freed after its last use, and weights are widened one operation at a time.
void evaluate(const Graph& graph, Buffers& buffers);

}  // namespace modelc::ir
