// Keeps the blocks of a short launch on different multiprocessors.
//
// Where launches overlap, a GPU puts new blocks wherever most room is free. Several then share a multiprocessor while
// others stay idle, and the launch takes half as long again. No attribute of a launch forbids that, but a block that
// claims over half of a multiprocessor's shared memory excludes its own kind. So does one with over half the registers.
// Launches take turns at the two, so that one of each can be there at once.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codegen/gpu/setting.h"

namespace modelc::codegen::gpu {

enum class Claim : uint8_t { None, SharedMemory, Registers };

// For each of a stage's launches, in order.
std::vector<Claim> choose_claims(const Machine& machine, std::span<const Footprint> launches);

}  // namespace modelc::codegen::gpu
