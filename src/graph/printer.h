#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace modelc::ir {

// Lower case, fit for an identifier: "gelu_tanh", "matmul". A Map is named after its function.
std::string_view name_of(Fn fn);
std::string_view name_of(const Op& op);

// One line for each node and output.
std::string to_string(const Graph& graph);

}  // namespace modelc::ir
