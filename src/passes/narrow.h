#pragma once

#include "graph/graph.h"

namespace modelc::passes {

// Computes only the box of each value that its users read. When a transformer's last token alone is used, everything
// after its keys and values shrinks to one row. A slice of a Concat that lies in one part reads only that part.
ir::Graph narrow(const ir::Graph& graph);

}  // namespace modelc::passes
