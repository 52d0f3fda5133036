#pragma once

#include "graph/graph.h"

namespace modelc::passes {

// Finds (x - mean) / sqrt(mean((x - mean)^2) + epsilon) over trailing axes, written in elementary operations.
ir::Graph recognize_layer_norm(const ir::Graph& graph);

}  // namespace modelc::passes
