#pragma once

#include <vector>

#include "codegen/gpu/patterns.h"

namespace modelc::codegen::gpu {

// The pixels of an image that a block holds or computes.
struct Patch {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  int64_t strip = 1;   // neighbours in a row that one thread computes; it divides `width`
  int64_t pitch = 0;   // floats from row to row in shared memory
  int64_t offset = 0;  // floats from the start of shared memory
};

struct DepthwiseTiling {
  static constexpr const char* kName = "depthwise";

  std::vector<Patch> patches;  // the image of each convolution in the group, and then the last one's result
  Shape grid{};                // images, tiles down, tiles across, and slabs of channels

  Footprint footprint() const { return {element_count(grid), 4 * patches.back().offset}; }
  std::string text() const;
};

// Those tilings of these convolutions that fit in shared memory.
std::vector<DepthwiseTiling> depthwise_tilings(const Setting& setting, const Group& convolutions);

// Of a launch whose blocks each spend `other_cycles` too.
double depthwise_cycles(const Site& site, const Group& convolutions, const DepthwiseTiling& tiling,
                        double other_cycles = 0);

// For tuning files.
std::string depthwise_key(const Setting& setting, const Group& convolutions);

DepthwiseTiling choose_tiling(const Site& site, const DepthwisePattern& pattern);

}  // namespace modelc::codegen::gpu
