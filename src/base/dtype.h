#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace modelc {

// Bool is one byte holding 0 or 1. F16 and BF16 are storage formats only: they are computed as F32.
enum class DType : uint8_t { Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64 };

int size_of(DType dtype);
bool is_float(DType dtype);
bool is_signed_integer(DType dtype);

// F32 for the two 16-bit float formats, else `dtype` itself.
DType compute_type(DType dtype);

// NumPy's names: "uint8", "float32".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

}  // namespace modelc
