#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace modelc {

using Shape = std::vector<int64_t>;

// Throws Error if a dimension is negative or the product overflows.
int64_t element_count(const Shape& shape);

// Row-major, in elements.
std::vector<int64_t> dense_strides(const Shape& shape);

// "[1, 3, 224]"
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return element_count(shape); }
  int64_t bytes() const { return elements() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

// "float32[1, 3, 224]"
std::string to_string(const TensorType& type);

// The size of an image in pixels.
struct ImageSize {
  int width = 0;
  int height = 0;

  bool operator==(const ImageSize&) const = default;
};

// "1928x1208"
std::string to_string(ImageSize size);

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace modelc
