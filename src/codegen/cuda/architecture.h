#pragma once

#include <array>
#include <string>

namespace modelc::codegen::cuda {

// The instructions that kernels are generated for.
struct Architecture {
  int number = 0;  // 87 for sm_87

  std::string name() const { return "sm_" + std::to_string(number); }

  // cp.async, ldmatrix and mma.m16n8k16. Earlier GPUs have plain copies and wmma.
  bool has_mma() const { return number >= 80; }
  bool has_wgmma() const { return number == 90; }
  bool has_clusters() const { return number >= 90; }
};

// The numbers of columns that a warpgroup's tile may have.
inline constexpr std::array kWarpgroupColumns{32, 48, 64, 96, 128, 192, 256};

// An Error says why there is no such target.
Architecture architecture_named(const std::string& name);

}  // namespace modelc::codegen::cuda
