// The device code that every module starts with, in parts. Each uses those before it.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace modelc::codegen::cuda {

// Types, and every instruction that C++ cannot spell. `idx` must be defined before it.
std::string_view instructions_source();

// Vectors and their loads and stores, activations, and sums across threads.
std::string_view vectors_source();

// A warp's share of a matrix product.
std::string_view tiles_source();

// The same for four warps together, by Hopper's wgmma, for these numbers of columns. Built for any other target than
// sm_90a, it computes the same with mma.
inline constexpr std::array kWarpgroupColumns{32, 48, 64, 96, 128};
constexpr std::string_view kWarpgroupTile = "WarpgroupTile";
std::string warpgroup_source();

}  // namespace modelc::codegen::cuda
