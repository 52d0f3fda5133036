#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "artifact/manifest.h"
#include "artifact/section_source.h"
#include "graph/graph.h"

namespace modelc::codegen {

// Lays out a stage's weights section. Nothing is packed until the artifact is written.
class Weights {
 public:
  using Fill = std::function<void(std::span<std::byte>)>;

  explicit Weights(int64_t alignment = artifact::kAlignment) : alignment_(alignment) {}

  // The place of the constant `value` in the arrangement that `layout` names. Only the first call for each adds it.
  artifact::Argument place(ir::Value value, const std::string& layout, int64_t bytes, Fill fill);

  // Of all that has been placed so far.
  int64_t end() const { return pieces_.empty() ? 0 : pieces_.back().offset + pieces_.back().size; }

  artifact::SectionSource section(std::string name) && { return {std::move(name), std::move(pieces_)}; }

 private:
  int64_t alignment_;  // of each piece
  std::map<std::pair<ir::Value, std::string>, int64_t> offsets_;
  std::vector<artifact::SectionPiece> pieces_;
};

// Whether storing the F32 constant `value` as F16 loses nothing.
bool is_exact_in_half(const ir::Graph& graph, ir::Value value);

// Whether rounding the F32 constant `value` to F16 keeps every finite element finite.
bool fits_in_half(const ir::Graph& graph, ir::Value value);

// Whether the F32 `value` is a constant with many different elements. A model may rely on exact sums with one that has
// few, such as a filter of ones that counts the pixels of a mask.
bool looks_trained(const ir::Graph& graph, ir::Value value);

// The elements of the F32 or integer constant `value`, as F32 or F16.
Tensor float_constant(const ir::Graph& graph, ir::Value value, DType dtype);

}  // namespace modelc::codegen
