#pragma once

#include "base/dtype.h"
#include "codegen/gpu/machine.h"

namespace modelc::codegen::gpu {

// Lines of terms in shared memory.
struct SharedTile {
  static constexpr int64_t kPadding = 16;  // bytes after each line, which put neighbouring lines in different banks

  DType dtype = DType::F16;
  int64_t lines = 0;
  int64_t terms = 0;
  bool is_swizzled = false;  // as wave groups want it, instead of padded; `terms` is then whole steps of theirs
  int64_t padding = kPadding;

  int64_t pitch() const { return is_swizzled ? terms : terms + padding / size_of(dtype); }
  int64_t elements() const { return lines * pitch(); }
  int64_t bytes() const { return elements() * size_of(dtype); }

  // Of an element. warpgroup_tile.h describes the swizzle.
  int64_t offset(int64_t line, int64_t term) const {
    constexpr int64_t kSlab = WaveGroups::kTerms;
    if (!is_swizzled) return line * pitch() + term;
    return (term / kSlab * lines + line) * kSlab + (term % kSlab ^ line % 8 * 8);
  }
};

}  // namespace modelc::codegen::gpu
