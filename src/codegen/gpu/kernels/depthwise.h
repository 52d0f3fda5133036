#pragma once

#include <functional>

#include "codegen/gpu/kernel.h"
#include "codegen/gpu/tilings/depthwise.h"

namespace modelc::codegen::gpu {

// Where each of a block's patches starts in its image.
std::vector<Coordinates> patch_origins(const Context& context, const DepthwiseTiling& tiling);

// Neighbouring channels of the first convolution's image.
struct ImageVector {
  std::string statements;
  std::string name;
};

// Given the vector's width, the row, column and first channel in the patch, and its elements' place in the image.
using ReadImage = std::function<ImageVector(int64_t width, const Coordinates& in_patch, const Coordinates& in_image)>;

BlockCode print_depthwise(const Context& context, const DepthwiseTiling& tiling, const ReadImage& read_image);

BlockCode print_blocks(const Context& context, const DepthwisePattern& pattern, const DepthwiseTiling& tiling);

}  // namespace modelc::codegen::gpu
