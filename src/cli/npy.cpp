#include "cli/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/input_file.h"

namespace modelc::cli {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kMostNpyHeaderBytes = 65536;
constexpr size_t kMostNpyRank = 64;

// In the order of DType. NumPy has no bfloat16.
constexpr std::array<std::string_view, 13> kNpyTypeCodes = {"b1", "u1", "i1", "u2", "i2", "u4", "i4",
                                                            "u8", "i8", "f2", "",   "f4", "f8"};

// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::vector<std::string_view> keys;
    expect("{");
    while (!accept("}")) {
      keys.push_back(string());
      expect(":");
      value_of(keys.back());
      if (!accept(",")) {
        expect("}");
        break;
      }
    }
    std::ranges::sort(keys);
    if (keys != std::vector<std::string_view>{"descr", "fortran_order", "shape"}) malformed();
    return header_;
  }

 private:
  [[noreturn]] static void malformed() { fail("the NumPy header is malformed"); }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    const bool found = rest_.starts_with(token);
    if (found) rest_.remove_prefix(token.size());
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed();
  }

  std::string_view string() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) malformed();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void value_of(std::string_view key) {
    if (key == "descr") {
      element_type();
    } else if (key == "shape") {
      shape();
    } else {
      header_.fortran_order = accept("True");
      if (!header_.fortran_order) expect("False");
    }
  }

  void element_type() {
    if (accept("[")) fail("it is an array of records, not of numbers");
    const std::string_view text = string();
    const bool has_order = text.size() > 1 && std::string_view("<>|=").find(text[0]) != std::string_view::npos;
    const auto found = has_order ? std::ranges::find(kNpyTypeCodes, text.substr(1)) : kNpyTypeCodes.end();
    if (found == kNpyTypeCodes.end()) fail("its type is {}, not a bool, an integer or a float", quote(text));
    header_.type.dtype = static_cast<DType>(found - kNpyTypeCodes.begin());
    header_.big_endian = text[0] == '>';
  }

  void shape() {
    expect("(");
    while (!accept(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc() || header_.type.shape.size() == kMostNpyRank) malformed();
      rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
      header_.type.shape.push_back(extent);
      accept("L");  // Python 2
      if (!accept(",")) return expect(")");
    }
  }

  std::string_view rest_;
  NpyHeader header_;
};

Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const int size = size_of(stored.dtype());
  const std::vector<int64_t> strides = dense_strides(shape);
  Tensor result(stored.type());
  Shape index(shape.size(), 0);
  int64_t position = 0;
  for (int64_t i = 0, count = stored.elements(); i < count; ++i) {
    std::memcpy(result.mutable_data() + position * size, stored.data<std::byte>() + i * size, size);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      position += strides[axis];
      if (++index[axis] < shape[axis]) break;
      position -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return result;
}

}  // namespace

NpyHeader read_npy_header(const ByteReader& read, int64_t stream_bytes) {
  const auto next = [&](int64_t count) {
    if (count > stream_bytes) fail("the NumPy header is cut short");
    stream_bytes -= count;
    std::string text(static_cast<size_t>(count), '\0');
    read(std::as_writable_bytes(std::span(text)));
    return text;
  };
  if (stream_bytes < std::ssize(kNpyMagic) || next(kNpyMagic.size()) != kNpyMagic) fail("this is not a NumPy array");
  const int version = static_cast<unsigned char>(next(2)[0]);
  if (version < 1 || version > 3) fail("it has NumPy format version {}, and versions 1 to 3 are supported", version);
  const std::string length_bytes = next(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > kMostNpyHeaderBytes)
    fail("the NumPy header has {} bytes, and the limit is {}", length, kMostNpyHeaderBytes);

  const std::string text = next(length);
  NpyHeader header = NpyHeaderParser(text).parse();
  if (header.type.bytes() != stream_bytes) {
    fail("it has {} bytes of data, but {} takes {}", stream_bytes, to_string(header.type), header.type.bytes());
  }
  return header;
}

Tensor read_npy_elements(const ByteReader& read, const NpyHeader& header) {
  Tensor tensor(header.type);
  const std::span bytes(tensor.mutable_data(), tensor.bytes().size());
  if (bytes.empty()) return tensor;
  read(bytes);
  if (const int size = size_of(header.type.dtype); header.big_endian && size > 1) {
    for (auto element = bytes.begin(); element != bytes.end(); element += size) std::reverse(element, element + size);
  }
  if (header.type.dtype == DType::Bool) {
    for (std::byte& element : bytes) element = std::min(element, std::byte{1});
  }
  return header.fortran_order ? from_fortran_order(tensor) : tensor;
}

Tensor read_npy(const std::string& path) {
  const InputFile file(path);
  if (const auto kind = file.diagnose()) fail("{}: {}", path, *kind);
  int64_t position = 0;
  const ByteReader read = [&](std::span<std::byte> bytes) {
    file.read(std::exchange(position, position + std::ssize(bytes)), bytes);
  };
  return with_context(path, [&] { return read_npy_elements(read, read_npy_header(read, file.size())); });
}

std::string npy_header_for(const TensorType& type) {
  MODELC_ASSERT(type.dtype != DType::BF16);
  std::string shape;
  for (const int64_t extent : type.shape) shape += fmt::format("{}, ", extent);
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}", size_of(type.dtype) == 1 ? '|' : '<',
                  kNpyTypeCodes[static_cast<size_t>(type.dtype)], shape);
  // The elements start on a multiple of 64 bytes.
  constexpr int64_t kPrefixBytes = 10;
  text.resize(static_cast<size_t>(round_up(kPrefixBytes + std::ssize(text) + 1, 64) - kPrefixBytes - 1), ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + text;
}

}  // namespace modelc::cli
