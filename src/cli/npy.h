// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/tensor.h"

namespace modelc::cli {

// In an .npz file, the array NAME is the zip entry NAME.npy.
constexpr std::string_view kNpzEntrySuffix = ".npy";

// The array in a file, row-major and in this machine's byte order, however it was stored. An Error names the file.
Tensor read_npy(const std::string& path);

// Fills its argument with the next bytes of a stream, or throws Error.
using ByteReader = std::function<void(std::span<std::byte>)>;

struct NpyHeader {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

// Reads up to the first element of a stream of `stream_bytes`, and checks that all elements are there.
NpyHeader read_npy_header(const ByteReader& read, int64_t stream_bytes);

// Reads the elements that `header` describes, and puts them in row-major order and this machine's byte order.
Tensor read_npy_elements(const ByteReader& read, const NpyHeader& header);

// What comes before the elements of a row-major array.
std::string npy_header_for(const TensorType& type);

}  // namespace modelc::cli
