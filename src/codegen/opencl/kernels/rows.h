#pragma once

#include "codegen/opencl/kernel.h"

namespace modelc::codegen::opencl {

// For any F32 LayerNorm or Softmax.
Template rows_template(const ir::Node& anchor);

}  // namespace modelc::codegen::opencl
