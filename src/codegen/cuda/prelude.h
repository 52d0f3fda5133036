// The device code that every module starts with, in three parts. Each uses those before it.
#pragma once

#include <string_view>

namespace modelc::codegen::cuda {

// Types, and every instruction that C++ cannot spell. `idx` must be defined before it.
std::string_view instructions_source();

// Vectors and their loads and stores, activations, and sums across threads.
std::string_view vectors_source();

// A warp's share of a matrix product.
std::string_view tiles_source();

}  // namespace modelc::codegen::cuda
