// Decides everything about a stage's kernels on one machine. Printing then only spells the decisions out.
#pragma once

#include <variant>
#include <vector>

#include "codegen/gpu/tilings/attention.h"
#include "codegen/gpu/tilings/elementwise.h"
#include "codegen/gpu/tilings/expansion.h"
#include "codegen/gpu/tilings/product_chain.h"
#include "codegen/gpu/tilings/rows.h"
#include "codegen/gpu/tilings/running_attention.h"

namespace modelc::codegen::gpu {

// One for each Pattern. Each has that pattern's kName, its footprint(), and its text() for dumps.
using Tiling =
    std::variant<ElementwiseTiling, ProductTiling, ProductChainTiling, DepthwiseTiling, ExpansionTiling,
                 AttentionTiling, RunningAttentionTiling, RowsTiling, ReductionTiling, WarpTiling, GenericTiling>;

// What it reads is reads_of(group), and it writes the root of the group's last kernel.
struct KernelPlan {
  Group group;
  Pattern pattern;
  Tiling tiling;
  Footprint footprint;

  GroupPlan summary() const;
};

struct Plan {
  Machine machine;
  Precision precision;
  Fusion fusion;
  Schedule schedule;
  std::vector<std::vector<KernelPlan>> levels;  // the schedule's, or parts of them, with the longest blocks first
};

Plan plan_stage(const ir::Graph& graph, const Machine& machine, Precision precision, Tuning& tuning);

}  // namespace modelc::codegen::gpu
