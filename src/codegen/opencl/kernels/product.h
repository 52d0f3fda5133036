#pragma once

#include "codegen/opencl/kernel.h"

namespace modelc::codegen::opencl {

// For any F32 MatMul or Conv.
Template product_template(const ir::Graph& graph, const ir::Node& anchor, const Limits& limits);

}  // namespace modelc::codegen::opencl
