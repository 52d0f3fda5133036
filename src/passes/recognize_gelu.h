#pragma once

#include "graph/graph.h"

namespace modelc::passes {

// Finds GELU written in elementary operations, in either form and any order of its factors.
ir::Graph recognize_gelu(const ir::Graph& graph);

}  // namespace modelc::passes
