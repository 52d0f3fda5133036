#pragma once

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

Tasks print_warp(const Context& context);

}  // namespace modelc::codegen::cpu
