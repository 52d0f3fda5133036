#pragma once

#include <string>

#include "codegen/cpu/isa.h"

namespace modelc::codegen::cpu {

// The types and inline functions that every kernel may use. It includes no header, so it builds fast and needs no
// system root when cross-compiling.
std::string print_prelude(const Isa& isa);

}  // namespace modelc::codegen::cpu
