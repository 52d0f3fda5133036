#pragma once

#include <cstdint>
#include <string>

namespace modelc::codegen::cuda {

// What kernels are generated for. It follows from the name alone, so every machine compiles the same kernels.
struct Architecture {
  int number = 0;                 // 87 for sm_87
  int64_t multiprocessors = 0;    // of a typical card
  int64_t shared_bytes = 0;       // the most that a block may use, here and on every later GPU
  int64_t sole_shared_bytes = 0;  // the same for a block that has a multiprocessor to itself, where that pays; or 0

  std::string name() const { return "sm_" + std::to_string(number); }

  // cp.async, ldmatrix and mma.m16n8k16. Earlier GPUs have plain copies and wmma.
  bool has_mma() const { return number >= 80; }
  bool has_wgmma() const { return number == 90; }
  bool has_clusters() const { return number >= 90; }
};

// An Error says why there is no such target.
Architecture architecture_named(const std::string& name);

}  // namespace modelc::codegen::cuda
