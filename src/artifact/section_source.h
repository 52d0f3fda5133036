#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace modelc::artifact {

// Part of a section, made only when it is written, so that a model's packed weights are never all in memory.
struct SectionPiece {
  int64_t offset = 0;
  int64_t size = 0;
  std::function<void(std::span<std::byte>)> fill;  // given `size` zeroed, aligned bytes; may run on any thread
};

// Pieces are in order and do not overlap. Gaps are zero.
struct SectionSource {
  std::string name;
  std::vector<SectionPiece> pieces;
};

}  // namespace modelc::artifact
