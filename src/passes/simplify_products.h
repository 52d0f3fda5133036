#pragma once

#include "graph/graph.h"

namespace modelc::passes {

// Algebra around sums of products, whose rounding depends on their order in any case:
//  - (x A + b) B becomes x (A B) + b B, where that is less arithmetic and less memory. An infinite x
//    may then give infinity where it gave NaN;
//  - a scale on part of a linear layer's result, such as attention's queries, moves behind the product that reads it;
//  - an image divided by a constant on its way into a convolution is multiplied by the reciprocal.
ir::Graph simplify_products(const ir::Graph& graph);

}  // namespace modelc::passes
