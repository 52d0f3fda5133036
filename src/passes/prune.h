#pragma once

#include "graph/graph.h"

namespace modelc::passes {

// Drops the nodes that no output needs, and merges nodes that compute the same thing.
ir::Graph prune(const ir::Graph& graph);

}  // namespace modelc::passes
