#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "codegen/cpu/backend.h"
#include "codegen/cpu/isa.h"

namespace modelc::codegen::cpu {

// Compiles C files side by side with the system's compiler, and returns them linked as one shared object.
std::vector<std::byte> build_shared_object(const std::vector<std::string>& sources, const Isa& isa,
                                           const Options& options);

}  // namespace modelc::codegen::cpu
