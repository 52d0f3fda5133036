#include "base/nv12.h"

#include <charconv>
#include <limits>

#include "base/error.h"

namespace modelc {
namespace {

// 0 unless all of `text` is a length that an image's side may have.
int parse_image_side(std::string_view text) {
  int side = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), side);
  return error == std::errc() && end == text.data() + text.size() && side > 0 && side <= kLargestImageSide ? side : 0;
}

}  // namespace

ImageSize parse_image_size(std::string_view text) {
  if (const size_t cross = text.find_first_of("xX"); cross != std::string_view::npos) {
    const ImageSize size{parse_image_side(text.substr(0, cross)), parse_image_side(text.substr(cross + 1))};
    if (size.width != 0 && size.height != 0) return size;
  }
  fail("expected a size like 1928x1208, with sides from 1 to {}, found {}", kLargestImageSide, quote(text));
}

void check_frame_size(ImageSize size) {
  if (size.width % 2 != 0 || size.height % 2 != 0) {
    fail("a frame of {} has an odd side; NV12 needs an even width and height", to_string(size));
  }
  if (size.width < 2 || size.height < 2 || size.width > kLargestImageSide || size.height > kLargestImageSide) {
    fail("a frame's sides must be from 2 to {}, found {}", kLargestImageSide, to_string(size));
  }
}

void check_frame(const Nv12Layout& layout, int64_t bytes) {
  const ImageSize size{layout.width, layout.height};
  check_frame_size(size);
  if (layout.stride < layout.width) fail("the stride, {}, is less than the width, {}", layout.stride, layout.width);
  const int64_t luma_bytes = int64_t{layout.stride} * (layout.height - 1) + layout.width;
  if (layout.uv_offset < luma_bytes) {
    fail("the chroma offset, {}, is inside the luma plane of {} bytes", layout.uv_offset, luma_bytes);
  }
  // Kernels address a frame with 32-bit offsets.
  if (layout.used_bytes() > std::numeric_limits<int32_t>::max()) {
    fail("the frame spans {} bytes, and the limit is 2 GiB", layout.used_bytes());
  }
  if (bytes < layout.used_bytes()) {
    fail("the buffer has {} bytes, but a {} frame with stride {} and chroma offset {} needs {}", bytes, to_string(size),
         layout.stride, layout.uv_offset, layout.used_bytes());
  }
}

Nv12Layout packed_layout(ImageSize size) { return {size.width, size.height, size.width, size.width * size.height}; }

Nv12Layout camera_layout(ImageSize size) {
  const int64_t stride = round_up(size.width, 128);
  return {size.width, size.height, static_cast<int>(stride), static_cast<int>(stride * round_up(size.height, 32))};
}

int64_t camera_copy_bytes(ImageSize size) {
  const Nv12Layout layout = camera_layout(size);
  return layout.uv_offset + layout.stride * round_up(size.height / 2, 16);
}

int64_t camera_buffer_bytes(ImageSize size) {
  const int64_t stride = camera_layout(size).stride;
  const int64_t body = round_up(camera_copy_bytes(size) + 4096 + std::max<int64_t>(16384, 8 * stride), 4096);
  return round_up(body + 512 * round_up(size.width, 512), 4096);
}

Nv12Layout layout_by_length(ImageSize size, int64_t bytes) {
  check_frame_size(size);
  const Nv12Layout packed = packed_layout(size);
  if (bytes == packed.used_bytes()) return packed;
  if (bytes == camera_copy_bytes(size) || bytes == camera_buffer_bytes(size)) return camera_layout(size);
  fail("it has {} bytes, but a {} frame has {} (packed), {} (openpilot's copy size) or {} (openpilot's full size)",
       bytes, to_string(size), packed.used_bytes(), camera_copy_bytes(size), camera_buffer_bytes(size));
}

}  // namespace modelc
