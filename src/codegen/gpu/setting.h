// What the steps of planning are given.
#pragma once

#include <algorithm>

#include "codegen/compiled_stage.h"
#include "codegen/gpu/machine.h"
#include "codegen/plan/shapes.h"
#include "codegen/plan/tuning.h"

namespace modelc::codegen::gpu {

// What holds for all of a stage's kernels.
struct Setting {
  const Fusion& fusion;
  const Machine& machine;
  Precision precision;
  StorageType storage;  // empty at fp32

  const ir::Graph& graph() const { return *fusion.graph; }
  const ir::Node& anchor_of(const Kernel& kernel) const { return graph()[kernel.anchor.value()]; }
  Product product_of(const Kernel& kernel) const { return Product::of(graph(), anchor_of(kernel)); }
  bool is_large(const Product& product) const {
    return product.multiplications() >= machine.costs.product.large_multiplications;
  }
};

// The most tilings of one group that `--tune` tries.
constexpr size_t kMostCandidates = 20;

// One group, where it runs.
struct Site : Setting {
  const Schedule& schedule;
  const Group& group;
  Tuning& tuning;
  int64_t multiprocessors;  // its share of the device
  bool is_alone;            // in its launch
  bool may_be_sole = true;  // whether a block may ask for so much shared memory that it has a multiprocessor to itself

  const ir::Node& anchor() const { return anchor_of(group.back()); }

  // Tuning::choose(), with a key of the machine, the share and `what`.
  size_t choose(const std::string& what, const std::vector<std::string>& candidates) const {
    return tuning.choose(group, machine.name + " on " + std::to_string(multiprocessors) + " " + what, candidates);
  }

  // The same among the cheapest of `tilings`, which their text() names.
  template <typename Tiling, typename Cost>
  Tiling choose_cheapest(const std::string& what, const std::vector<Tiling>& tilings, const Cost& cost) const {
    std::vector<std::pair<double, size_t>> ranked(tilings.size());
    for (size_t i = 0; i < ranked.size(); ++i) ranked[i] = {cost(tilings[i]), i};
    std::ranges::sort(ranked);
    std::vector<std::string> names(std::min(ranked.size(), kMostCandidates));
    for (size_t i = 0; i < names.size(); ++i) names[i] = tilings[ranked[i].second].text();
    return tilings[ranked.at(choose(what, names)).second];
  }
};

// What a tiling takes of the device.
struct Footprint {
  int64_t blocks = 0;
  int64_t shared_bytes = 0;  // of each
  int64_t cluster = 1;       // blocks that read each other's shared memory
  int64_t threads = kThreads;
};

}  // namespace modelc::codegen::gpu
