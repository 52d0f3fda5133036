#pragma once

#include "graph/graph.h"

namespace modelc::passes {

// Where two operations can say the same thing, picks the one that code generators look for:
//  - a pointwise convolution becomes a MatMul;
//  - a Concat of very many parts becomes a tree of small ones, so that no kernel has to hold them all;
//  - a View that keeps every element in order becomes a Reshape.
ir::Graph choose_forms(const ir::Graph& graph);

}  // namespace modelc::passes
