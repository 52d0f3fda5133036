#pragma once

#include "codegen/gpu/tilings/depthwise.h"
#include "codegen/gpu/tilings/product.h"

namespace modelc::codegen::gpu {

// A block multiplies out the patch of the image that its tile of the convolution needs. Shared memory holds the
// product's left operand, which the patch then replaces, its weights, and its sums.
struct ExpansionTiling {
  static constexpr const char* kName = "expansion";

  ProductTiling product;  // of one chunk, with a row for each pixel of the patch
  DepthwiseTiling depthwise;

  int64_t weights_offset() const { return std::max(product.left.bytes(), depthwise.footprint().shared_bytes); }
  int64_t sums_offset() const { return weights_offset() + product.right.bytes(); }
  Footprint footprint() const { return {depthwise.footprint().blocks, sums_offset() + product.partial_bytes()}; }
  std::string text() const { return depthwise.text(); }
};

// Whether any tile fits in a block, and is so large that all blocks run at once. With more blocks, the halos cost more
// than the launch that is saved.
bool has_expansion_tiling(const Setting& setting, const Group& group);

ExpansionTiling choose_tiling(const Site& site, const ExpansionPattern& pattern);

}  // namespace modelc::codegen::gpu
