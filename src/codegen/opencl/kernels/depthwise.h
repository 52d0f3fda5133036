#pragma once

#include <optional>

#include "codegen/opencl/kernel.h"

namespace modelc::codegen::opencl {

// For an F32 Conv with constant weights in which each channel of the image makes up to four of the result.
std::optional<Template> depthwise_template(const ir::Graph& graph, const ir::Node& anchor, const Limits& limits);

}  // namespace modelc::codegen::opencl
