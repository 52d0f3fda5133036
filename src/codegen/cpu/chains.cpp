#include "codegen/cpu/chains.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

// A smaller result stays in the second-level caches of two cores.
constexpr int64_t kLeastResultBytes = int64_t{1024} * 1024;
// A chain's windows and weights should leave room in such a cache for what passes through.
constexpr int64_t kMostChainBytes = int64_t{768} * 1024;

// A level that is one product with weights.
struct Member {
  const Kernel* kernel = nullptr;
  artifact::Bands bands;  // with both strips
  int64_t weight_bytes = 0;
};

// Whether the kernel needs `source` only as its anchor's first operand, element for element.
bool reads_as_image(const ir::Graph& graph, const Kernel& kernel, ir::Value source) {
  std::set<ir::Value> carriers{source};
  for (const ir::Value value : kernel.computed) {
    const ir::Node& node = graph[value];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!carriers.contains(node.inputs[i]) || (value == kernel.anchor && i == 0)) continue;
      const bool is_aligned = node.is<ir::Map>() && graph[node.inputs[i]].type.shape == node.type.shape;
      if (!is_aligned && !node.is<ir::Reshape>()) return false;
      carriers.insert(value);
    }
  }
  return !carriers.contains(kernel.root) && carriers.contains(graph[kernel.anchor.value()].inputs[0]);
}

// Of the lines from `first_line` on, in an array whose last two axes make a line.
artifact::Strip lines_of(const Shape& image, int64_t step, int64_t first_line, int64_t lines) {
  const int64_t line = image[2] * image[3];
  return {.image_bytes = image[1] * line, .step = step * line, .lead = -first_line * line, .bytes = lines * line};
}

// With strips that count elements.
std::optional<artifact::Bands> bands_of(const Site& site, const KernelPlan& plan) {
  const auto of_grid = [](const Shape& grid, size_t axis, const artifact::Strip& read, const artifact::Strip& written) {
    const int64_t tasks = element_count({grid.begin() + static_cast<ptrdiff_t>(axis) + 1, grid.end()});
    return artifact::Bands{static_cast<int32_t>(tasks), static_cast<int32_t>(grid[axis]), read, written};
  };
  const auto of_image = [&](const Shape& grid, size_t axis, int64_t lines, int64_t lines_read) {
    const Window down = site.window_down();
    return of_grid(
        grid, axis,
        lines_of(site.operand_shape(0), lines * down.stride, -down.pad_before, std::max(lines_read, down.reach(lines))),
        lines_of(site.anchor().type.shape, lines, 0, lines));
  };
  const Product sizes = site.product();
  if (const auto* conv = std::get_if<ConvPlan>(&plan)) return of_image(conv->grid, 1, conv->product.max_lines, 0);
  if (const auto* filter = std::get_if<DepthwisePlan>(&plan)) return of_image(filter->grid, 1, filter->band_lines, 0);
  if (sizes.batches > 1) return std::nullopt;
  if (const auto* winograd = std::get_if<WinogradPlan>(&plan)) {
    return of_image(winograd->grid, 2, MinimalFilter::kOutputs, winograd->products());
  }
  const auto* matmul = std::get_if<MatMulPlan>(&plan);
  if (matmul == nullptr) return std::nullopt;
  const auto rows_of = [&](int64_t length) {
    return lines_of({1, sizes.rows, 1, length}, matmul->block_rows, 0, matmul->block_rows);
  };
  return of_grid(matmul->grid, 1, rows_of(sizes.depth), rows_of(sizes.columns));
}

artifact::Strip in_bytes(const artifact::Strip& strip, DType dtype) {
  const int64_t size = size_of(dtype);
  return {0, strip.image_bytes * size, strip.step * size, strip.lead * size, strip.bytes * size};
}

class ChainFinder {
 public:
  ChainFinder(const Fusion& fusion, const Schedule& schedule, const Isa& isa, Precision precision)
      : fusion_(fusion), graph_(*fusion.graph), schedule_(schedule), isa_(isa), precision_(precision) {}

  // The largest results are joined first, so a chain that would be too long breaks where that costs least.
  Chains find() && {
    for (const size_t level : large_handovers()) {
      if (!add_member(level) || !add_member(level + 1)) continue;
      joined_.insert(level);
      if (chain_bytes(level) > kMostChainBytes) joined_.erase(level);
    }
    Chains chains;
    for (const auto& [level, member] : members_) {
      const bool reads = joined_.contains(level - 1);
      const bool writes = joined_.contains(level);
      if (!reads && !writes) continue;
      Link link{{member.bands.tasks, member.bands.per_image}, reads ? root_of(level - 1) : ir::Value{-1}};
      if (reads) link.bands.read = read_strip(level);
      if (writes) link.bands.written = written_strip(level);
      chains.links[root_of(level)] = link;
      for (const ir::Value read : member.kernel->reads) {
        if (read != link.source) chains.last_uses[read] = last_of_chain(level);
      }
    }
    return chains;
  }

 private:
  ir::Value root_of(size_t level) const { return schedule_.levels[level].front().back().root; }
  DType stored_type(size_t level) const { return schedule_.locations.at(root_of(level)).dtype; }
  int64_t result_bytes(size_t level) const {
    return graph_[root_of(level)].type.elements() * size_of(stored_type(level));
  }
  artifact::Strip read_strip(size_t level) const {
    return in_bytes(members_.at(level).bands.read.value(), stored_type(level - 1));
  }
  artifact::Strip written_strip(size_t level) const {
    return in_bytes(members_.at(level).bands.written.value(), stored_type(level));
  }

  // Null unless the level is one product with few weights. One that writes a buffer could overtake its readers.
  const Kernel* lone_product(size_t level) const {
    const Kernel& kernel = schedule_.levels[level].front().back();
    if (schedule_.levels[level].size() > 1 || !kernel.anchor || fusion_.places.contains(kernel.root)) return nullptr;
    const ir::Node& anchor = graph_[*kernel.anchor];
    const bool has_few_weights = is_product(anchor) && ir::is_constant(graph_, anchor.inputs[1]) &&
                                 fits_in_cache(graph_[anchor.inputs[1]].type.elements());
    return has_few_weights ? &kernel : nullptr;
  }

  // The levels whose result only the next one reads, largest first.
  std::vector<size_t> large_handovers() const {
    const std::map<ir::Value, size_t> last_read = last_reading_levels(schedule_);
    std::vector<size_t> levels;
    for (size_t level = 0; level + 1 < schedule_.levels.size(); ++level) {
      const Kernel* const reader = lone_product(level + 1);
      if (reader != nullptr && lone_product(level) != nullptr && result_bytes(level) >= kLeastResultBytes &&
          last_read.at(root_of(level)) == level + 1 && reads_as_image(graph_, *reader, root_of(level))) {
        levels.push_back(level);
      }
    }
    std::ranges::stable_sort(levels, std::greater(), [&](size_t level) { return result_bytes(level); });
    return levels;
  }

  bool add_member(size_t level) {
    if (members_.contains(level)) return true;
    const Group& group = schedule_.levels[level].front();
    TrialSignature trial(fusion_, schedule_, group);
    const Site site{{trial.signature, group.back()}, isa_, precision_, true};
    const std::optional<artifact::Bands> bands = bands_of(site, plan_kernel(site));
    if (bands) members_[level] = {&group.back(), *bands, graph_[site.anchor().inputs[1]].type.bytes()};
    return bands.has_value();
  }

  size_t last_of_chain(size_t level) const {
    while (joined_.contains(level)) ++level;
    return level;
  }

  int64_t chain_bytes(size_t member) const {
    size_t level = last_of_chain(member);
    int64_t bytes = members_.at(level).weight_bytes;
    for (; joined_.contains(level - 1); --level) {
      bytes += members_.at(level - 1).weight_bytes + read_strip(level).bytes + written_strip(level - 1).step;
    }
    return bytes;
  }

  const Fusion& fusion_;
  const ir::Graph& graph_;
  const Schedule& schedule_;
  const Isa& isa_;
  Precision precision_;
  std::map<size_t, Member> members_;  // by level
  std::set<size_t> joined_;           // the levels that are chained to the next
};

}  // namespace

Chains find_chains(const Fusion& fusion, const Schedule& schedule, const Isa& isa, Precision precision) {
  return ChainFinder(fusion, schedule, isa, precision).find();
}

}  // namespace modelc::codegen::cpu
