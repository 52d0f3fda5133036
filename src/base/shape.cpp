#include "base/shape.h"

#include "base/error.h"

namespace modelc {

int64_t element_count(const Shape& shape) {
  // Leaves room to count bytes of the widest type without overflow.
  constexpr int64_t kMostElements = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative dimension", to_string(shape));
    if (__builtin_mul_overflow(count, extent, &count) || count > kMostElements) {
      fail("shape {} is too large", to_string(shape));
    }
  }
  return count;
}

std::vector<int64_t> dense_strides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

std::string to_string(const TensorType& type) { return std::string(name_of(type.dtype)) + to_string(type.shape); }

std::string to_string(ImageSize size) { return fmt::format("{}x{}", size.width, size.height); }

}  // namespace modelc
