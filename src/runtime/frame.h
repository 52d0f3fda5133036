#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "base/nv12.h"

namespace modelc::runtime {

// A camera's frame, in the caller's memory, and its warp.
struct Frame {
  std::span<const std::byte> pixels;
  Nv12Layout layout;
  std::array<float, 9> matrix{};
  bool on_gpu = false;  // `pixels` is an address on the device that warps
};

}  // namespace modelc::runtime
