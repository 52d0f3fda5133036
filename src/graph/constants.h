#pragma once

#include <optional>

#include "graph/graph.h"

namespace modelc::ir {

// Whether `value` is a Constant, or Views and Reshapes of one.
bool is_constant(const Graph& graph, Value value);

// The Constant beneath a value for which is_constant() holds.
const Tensor& constant_storage(const Graph& graph, Value value);

// The elements of a value for which is_constant() holds, aligned and in the type that they are stored in.
Tensor constant_value(const Graph& graph, Value value);

// The one number that every element of `value` equals, if it is such a constant.
std::optional<double> uniform_value(const Graph& graph, Value value);

}  // namespace modelc::ir
