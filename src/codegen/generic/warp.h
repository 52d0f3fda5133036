// The generic warp, whose item is one output pixel.
#pragma once

#include "codegen/generic_kernel.h"

namespace modelc::codegen::generic {

GenericKernel warp(const KernelScope& scope);

}  // namespace modelc::codegen::generic
