#pragma once

#include <functional>
#include <optional>

#include "graph/builder.h"

namespace modelc::passes {

// Given a node whose inputs already name values of the new graph, and its place in the old graph. Returns the value
// that replaces it, or nothing to keep it.
using Rule = std::function<std::optional<ir::Value>(ir::Builder& builder, const ir::Node& node, ir::Value old)>;

// Rebuilds `graph` node by node, and prunes the result.
ir::Graph rewrite(const ir::Graph& graph, const Rule& rule);

}  // namespace modelc::passes
