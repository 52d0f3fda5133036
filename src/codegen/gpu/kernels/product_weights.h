#pragma once

#include <optional>

#include "codegen/gpu/kernels/operands.h"
#include "codegen/gpu/tilings/product.h"

namespace modelc::codegen::gpu {

// Copies one chunk of the constant right operand to the pointer `to`. They are numbered as
// [batch][tile of columns][split][chunk], and each is packed as [column][term], padded with zeros.
TileLoad print_weights_load(const Context& context, const ProductTiling& tiling, const std::optional<FoldedNorm>& norm,
                            const Index& chunk);

// sum(V) for each column, shift W for each, and the gain: the scale's largest magnitude, which is divided out of V so
// that V has the range of W.
Pointer packed_norm_sums(const Context& context, const FoldedNorm& norm);

}  // namespace modelc::codegen::gpu
