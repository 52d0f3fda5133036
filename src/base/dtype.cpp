#include "base/dtype.h"

#include <array>

namespace modelc {
namespace {

struct DTypeFacts {
  std::string_view name;
  int size;
};

// In the order of the enumeration.
constexpr std::array<DTypeFacts, 13> kDTypes = {{{"bool", 1},
                                                 {"uint8", 1},
                                                 {"int8", 1},
                                                 {"uint16", 2},
                                                 {"int16", 2},
                                                 {"uint32", 4},
                                                 {"int32", 4},
                                                 {"uint64", 8},
                                                 {"int64", 8},
                                                 {"float16", 2},
                                                 {"bfloat16", 2},
                                                 {"float32", 4},
                                                 {"float64", 8}}};

}  // namespace

int size_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].size; }

bool is_float(DType dtype) { return dtype >= DType::F16; }

bool is_signed_integer(DType dtype) {
  return dtype == DType::I8 || dtype == DType::I16 || dtype == DType::I32 || dtype == DType::I64;
}

DType compute_type(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16 ? DType::F32 : dtype; }

std::string_view name_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace modelc
