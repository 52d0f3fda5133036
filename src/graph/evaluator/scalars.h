// Arithmetic on single elements, defined for every value.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "base/error.h"
#include "graph/ops.h"

namespace modelc::ir::eval {

// Calls `body` with a zero of the C++ type that holds `dtype`. A Bool is a uint8_t.
template <typename Body>
auto with_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::Bool:
    case DType::U8: return body(uint8_t{});
    case DType::I8: return body(int8_t{});
    case DType::U16: return body(uint16_t{});
    case DType::I16: return body(int16_t{});
    case DType::U32: return body(uint32_t{});
    case DType::I32: return body(int32_t{});
    case DType::U64: return body(uint64_t{});
    case DType::I64: return body(int64_t{});
    case DType::F32: return body(float{});
    case DType::F64: return body(double{});
    case DType::F16:
    case DType::BF16: break;
  }
  fail_invariant("16-bit floats are widened before arithmetic", __FILE__, __LINE__);
}

// The type in which T's sums and products are defined: unsigned for integers, so that they wrap around.
template <typename T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;

// Long sums of floats are kept as doubles.
template <typename T>
using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double, T>;

template <typename T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <typename T>
T sum_of(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <typename T>
T product_of(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <typename T>
T min_of(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}

template <typename T>
T max_of(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

template <typename T>
T combined(Combine combine, T a, T b) {
  switch (combine) {
    case Combine::Sum: return sum_of(a, b);
    case Combine::Product: return product_of(a, b);
    case Combine::Min: return min_of(a, b);
    case Combine::Max: break;
  }
  return max_of(a, b);
}

}  // namespace modelc::ir::eval
