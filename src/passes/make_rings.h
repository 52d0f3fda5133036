#pragma once

#include "pipeline/program.h"

namespace modelc::passes {

// Turns state that drops its oldest row and appends a new one into a ring, so that a step writes one row:
//   x' = concat(x[1:], row)   becomes   x[head] = row, head' = (head + 1) % rows
// and every reader of x gathers its rows from `head` on. Buffers that the caller sees are left as they are.
pipeline::Program make_rings(pipeline::Program program);

}  // namespace modelc::passes
