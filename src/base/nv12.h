// NV12: a plane of luma, then half as many rows of interleaved U and V at the same stride.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/shape.h"

namespace modelc {

constexpr int kLargestImageSide = 16384;

struct Nv12Layout {
  int width = 0;
  int height = 0;
  int stride = 0;
  int uv_offset = 0;

  // One past the last byte that belongs to a pixel.
  int64_t used_bytes() const { return int64_t{uv_offset} + int64_t{stride} * (height / 2 - 1) + width; }
  bool operator==(const Nv12Layout&) const = default;
};

// "1928x1208" or "1928X1208". Throws Error unless both sides are from 1 to kLargestImageSide.
ImageSize parse_image_size(std::string_view text);

// Throws Error unless both sides are even and from 2 to kLargestImageSide.
void check_frame_size(ImageSize size);

// Throws Error unless the layout is possible and lies within `bytes`. Allocates only to throw.
void check_frame(const Nv12Layout& layout, int64_t bytes);

// The rest are for sizes that pass check_frame_size().
Nv12Layout packed_layout(ImageSize size);

// openpilot's camera buffers: their layout, the length of the two padded planes, and the length of a whole buffer.
Nv12Layout camera_layout(ImageSize size);
int64_t camera_copy_bytes(ImageSize size);
int64_t camera_buffer_bytes(ImageSize size);

// Tells a packed frame from a camera's by its length. An Error gives the lengths that would fit.
Nv12Layout layout_by_length(ImageSize size, int64_t bytes);

}  // namespace modelc
