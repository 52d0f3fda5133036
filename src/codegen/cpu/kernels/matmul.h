#pragma once

#include <optional>

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// For an F32 MatMul. With `band_rows`, task t does all of rows [t * band_rows, (t + 1) * band_rows) and no more,
// which needs a single right operand.
Tasks print_matmul(const Context& context, std::optional<int64_t> band_rows = std::nullopt);

}  // namespace modelc::codegen::cpu
