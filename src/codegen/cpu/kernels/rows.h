#pragma once

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// For F32 kernels. Each reads its row once, into scratch memory.
Tasks print_layer_norm(const Context& context);
Tasks print_softmax(const Context& context);

}  // namespace modelc::codegen::cpu
