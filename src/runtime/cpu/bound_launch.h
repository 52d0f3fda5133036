#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "artifact/bands.h"

namespace modelc::runtime::cpu {

// A launch with its code and its memory.
struct BoundLaunch {
  using Kernel = void (*)(void* const* arguments, int32_t first_task, int32_t end_task, void* scratch);

  Kernel kernel = nullptr;
  std::vector<void*> arguments;
  int32_t tasks = 0;
  std::optional<artifact::Bands> bands{};
  bool flush_denormals = false;
  std::byte* scratch = nullptr;  // the first thread's
  int64_t scratch_stride = 0;

  // With its first byte set as docs/format.md says.
  std::byte* scratch_of(int thread, bool resumes) const {
    std::byte* const own = scratch + thread * scratch_stride;
    *own = resumes ? std::byte{1} : std::byte{0};
    return own;
  }
};

}  // namespace modelc::runtime::cpu
