// Prints a plan as launches. Groups share a launch by taking a range of its blocks each.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "codegen/gpu/placement.h"
#include "codegen/gpu/plan.h"
#include "codegen/print/function_table.h"

namespace modelc::codegen::gpu {

// The function that a launch starts.
struct Entry {
  std::string name;
  std::string definition;
  std::set<std::string> callees;
  int64_t cluster = 1;
  int64_t threads = kThreads;
  int64_t resident_blocks = 2;  // that share a multiprocessor's registers
  Claim claim = Claim::None;
  bool uses_wave_groups = false;
};

// A stage's functions. They need a target's prelude before them.
struct Program {
  std::vector<Function> callees;  // one for each different group
  std::vector<Entry> entries;

  // Every `step`th entry from `first` on, with what those call. Parts can be built side by side.
  Program part(size_t first, size_t step) const;

  // The callees, then any entries of the target's own, then the others.
  std::string source(std::string_view own_entries = "") const;
};

// Plans and prints a stage, and fills in its launches, arena, weights and plan. Each level becomes one launch, unless
// it has more arguments than a launch can take.
Program generate_stage(const ir::Graph& graph, const Machine& machine, Precision precision, Tuning& tuning,
                       CompiledStage& compiled);

}  // namespace modelc::codegen::gpu
