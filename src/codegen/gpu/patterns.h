// Which kernels run as one group, and which template each group gets. That is decided here and nowhere else.
#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "codegen/gpu/folded_norm.h"
#include "codegen/gpu/setting.h"

namespace modelc::codegen::gpu {

// One kernel without an anchor.
struct ElementwisePattern {};

// A MatMul or Conv of F32. With a norm, that is the group's first kernel and the product is its second.
struct ProductPattern {
  Product product;
  DType left = DType::F32;  // the operands in shared memory; halves go to the matrix units
  DType right = DType::F32;
  bool has_weights = false;                // the right operand is a constant
  std::optional<ir::Value> stored_rows{};  // a temporary of halves that is the left operand, row after row
  std::optional<FoldedNorm> norm{};
};

// Two matrix products of halves with weights, of which the second takes the rows that the first gives. After a third
// rounding, the self-check's bounds would be too wide to judge the result.
struct ProductChainPattern {
  std::array<Product, 2> products;
};

// One convolution with constant weights in which each output channel reads one input channel, or a chain of them.
struct DepthwisePattern {};

// A matrix product of halves with weights, whose rows are the pixels of an image, and a depthwise convolution of that
// image with as many channels: the first two layers of an inverted residual block.
struct ExpansionPattern {};

// A MatMul, a Softmax of its root and a MatMul of that, with any scale and mask in their epilogues.
struct AttentionPattern {
  Product scoring;
  Product mixing;
  DType operands = DType::F32;
};

// The same in halves, where nothing comes between the Softmax and the second MatMul.
struct RunningAttentionPattern {
  Product scoring;
  Product mixing;
};

// A LayerNorm or Softmax whose row fits in a block's registers.
struct RowsPattern {};

struct ReductionPattern {};

struct WarpPattern {};

// Any kernel, with a thread for each item of the generic tier.
struct GenericPattern {};

using Pattern =
    std::variant<ElementwisePattern, ProductPattern, ProductChainPattern, DepthwisePattern, ExpansionPattern,
                 AttentionPattern, RunningAttentionPattern, RowsPattern, ReductionPattern, WarpPattern, GenericPattern>;

struct Match {
  Group group;
  Pattern pattern;
};

// In the order that make_schedule() wants. A kernel that joins a later one's group is computed again there, and also
// stays alone if any other still reads its root.
std::vector<Match> match_patterns(const Setting& setting);

}  // namespace modelc::codegen::gpu
