#include "cli/conversion.h"

#include <cmath>
#include <cstring>

#include "base/error.h"

namespace modelc::cli {
namespace {

__extension__ using WideInteger = __int128;  // holds both int64 and uint64

std::optional<WideInteger> integer_at(const Tensor& source, int64_t index) {
  if (source.dtype() == DType::U64) return static_cast<uint64_t>(source.int_at(index));
  if (!is_float(source.dtype())) return source.int_at(index);
  const double value = source.double_at(index);
  if (!(std::abs(value) <= 0x1p64) || value != std::trunc(value)) return std::nullopt;
  return static_cast<WideInteger>(value);
}

bool can_hold(DType dtype, WideInteger value) {
  const WideInteger count = dtype == DType::Bool ? 2 : WideInteger{1} << (8 * size_of(dtype));
  const WideInteger lowest = is_signed_integer(dtype) ? -count / 2 : 0;
  return value >= lowest && value < lowest + count;
}

}  // namespace

Tensor convert_elements(const Tensor& source, DType dtype) {
  if (source.dtype() == dtype) return source;
  MODELC_ASSERT(dtype == compute_type(dtype));
  Tensor result({dtype, source.shape()});
  const int size = size_of(dtype);
  for (int64_t i = 0, count = source.elements(); i < count; ++i) {
    if (dtype == DType::F32) {
      result.mutable_data<float>()[i] = static_cast<float>(source.double_at(i));
    } else if (dtype == DType::F64) {
      result.mutable_data<double>()[i] = source.double_at(i);
    } else if (const auto value = integer_at(source, i); value && can_hold(dtype, *value)) {
      std::memcpy(result.mutable_data() + i * size, &*value, size);
    } else {
      fail("element {} is {}, which {} cannot hold", i, source.double_at(i), name_of(dtype));
    }
  }
  return result;
}

}  // namespace modelc::cli
