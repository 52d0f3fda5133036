#include "codegen/gpu/tilings/product.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "codegen/gpu/tilings/product_cycles.h"
#include "codegen/gpu/widths.h"

namespace modelc::codegen::gpu {
namespace {

// Tuning files hold these names.
std::string candidate_name(const ProductTiling& tiling) {
  if (tiling.ring)
    return fmt::format("{}x{} ring{}", tiling.rows, tiling.columns, tiling.ring->cluster > 1 ? " in pairs" : "");
  return fmt::format("{}x{} warps {}x{} splits {}{}{}", tiling.rows, tiling.columns, tiling.waves_down,
                     tiling.waves_across, tiling.splits, tiling.is_sole() ? " sole" : "",
                     tiling.uses_wave_groups ? " wgmma" : (tiling.holds_rows ? " held" : ""));
}

std::string_view bulk_copies_text(RightCopies copies) {
  if (copies == RightCopies::BulkPreload) return ", one bulk copy";
  return copies == RightCopies::BulkChunks ? ", a bulk copy for each chunk" : "";
}

class TilingSearch {
 public:
  TilingSearch(const Site& site, const ProductPattern& pattern)
      : site_(site),
        machine_(site.machine),
        pattern_(pattern),
        product_(pattern.product),
        unit_(pattern.left == DType::F16 ? machine_.matrix : kFloatTile) {}

  // The best arrangement of waves for each size of tile, cheapest first.
  std::vector<ProductTiling> ranked() const {
    std::vector<ProductTiling> tilings;
    for (const int64_t rows : {16, 32, 48, 64, 96, 128}) {
      for (const int64_t columns : {8, 16, 32, 48, 64, 96, 128}) {
        if (rows >= product_.rows + 16 || (columns > 16 && columns >= product_.columns + 16)) continue;
        for (int64_t splits = 1; splits == 1 || may_split(splits); splits *= 2) {
          add_kinds(tile_of(rows, columns, splits), tilings);
        }
      }
    }
    add_wide(tilings);
    add_rings(tilings);
    add_held(tilings);
    for (ProductTiling& tiling : tilings) tiling.right_copies = right_copies(tiling);
    std::ranges::stable_sort(tilings, {}, [this](const ProductTiling& tiling) { return cycles(tiling); });
    return tilings;
  }

 private:
  // The tile for float32 uses no matrix unit, and is the same on every machine.
  static constexpr MatrixUnit kFloatTile{.columns = 8, .takes_short_rows = true};

  double cycles(const ProductTiling& tiling) const { return product_cycles(site_, tiling); }

  // A wider vector would be two stores, each to half of every sector.
  ProductTiling tile_of(int64_t rows, int64_t columns, int64_t splits) const {
    const bool stores_floats = size_of(site_.schedule.locations.at(site_.group.back().root).dtype) > 2;
    return {.product = product_,
            .rows = rows,
            .columns = columns,
            .splits = splits,
            .widest_result = stores_floats ? 4 : 8};
  }

  // All blocks of a launch have one size of cluster.
  bool may_split(int64_t splits) const {
    return splits <= machine_.cluster_blocks && site_.is_alone && product_.rows >= kTileRows &&
           product_.depth >= machine_.costs.product.least_terms_in_split * splits;
  }

  void add_kinds(ProductTiling tiling, std::vector<ProductTiling>& tilings) const {
    const auto add = [&] {
      if (const auto waves = in_single_waves(tiling)) tilings.push_back(*waves);
      if (const auto groups = in_wave_groups(tiling)) tilings.push_back(*groups);
    };
    add();
    tiling.sole_bytes = machine_.sole_shared_bytes.least;
    if (tiling.is_sole() && site_.may_be_sole && product_.rows >= kTileRows) add();
  }

  // They load a quarter less for each product, and loading is what bounds wave groups.
  void add_wide(std::vector<ProductTiling>& tilings) const {
    for (const int64_t columns : machine_.wave_groups.columns) {
      if (!site_.may_be_sole || columns <= ProductTiling::kMostPairedColumns || columns > product_.columns) continue;
      ProductTiling tiling = tile_of(2 * WaveGroups::kRows, columns, 1);
      tiling.sole_bytes = machine_.sole_shared_bytes.least;
      for (; tiling.splits == 1 || may_split(tiling.splits); tiling.splits *= 2) {
        if (const auto groups = in_wave_groups(tiling)) tilings.push_back(*groups);
      }
    }
  }

  // The copy engine can fetch only rows that lie in memory as they are wanted.
  void add_rings(std::vector<ProductTiling>& tilings) const {
    if (!pattern_.has_weights || !pattern_.stored_rows || pattern_.left != DType::F16 || pattern_.norm ||
        !site_.is_large(product_) || !site_.may_be_sole ||
        product_.depth * size_of(DType::F16) % artifact::MappedMatrix::kGranule != 0 ||
        product_.batches * product_.rows > std::numeric_limits<int32_t>::max() / 2) {
      return;
    }
    for (const int64_t columns : machine_.wave_groups.columns) {
      const int64_t unit = ProductTiling::kLanesInRow * 8;
      if (columns % unit != 0 || columns >= 2 * round_up(product_.columns, unit)) continue;
      tilings.push_back(in_ring(columns, 1));
      if (site_.is_alone) tilings.push_back(in_ring(columns, 2));
    }
  }

  // In the fewest blocks that need no more rounds than the whole share would, which leaves room for a launch's small
  // groups.
  ProductTiling in_ring(int64_t columns, int64_t cluster) const {
    using Ring = ProductTiling::Ring;
    ProductTiling tiling = tile_of(2 * WaveGroups::kRows, columns, 1);
    tiling.uses_wave_groups = true;
    tiling.waves_down = machine_.waves();
    tiling.sole_bytes = machine_.sole_shared_bytes.least;
    tiling = in_chunks_of(1, tiling);
    tiling.stages = std::min(Ring::kMostStages,
                             (room(tiling) - Ring::kBarrierBytes) / (tiling.left.bytes() + tiling.right.bytes()));
    tiling.ring = Ring{cluster};
    const int64_t rounds = element_count(tiling.ring_grid());
    // Shares are rounded, and a block without a multiprocessor would start only when another has taken all its tiles.
    const int64_t most = (site_.multiprocessors - (site_.is_alone ? 0 : 1)) / cluster;
    tiling.ring->clusters = ceil_div(rounds, ceil_div(rounds, most));
    return tiling;
  }

  // A small product has only latency to lose, and rows that pass through shared memory add a barrier and two trips.
  void add_held(std::vector<ProductTiling>& tilings) const {
    if (!machine_.overlaps_launches || pattern_.left != DType::F16 || !pattern_.has_weights ||
        site_.is_large(product_) || (product_.is_conv ? product_.tap_depth() : product_.depth) % 8 != 0) {
      return;
    }
    for (const int64_t rows : {8, 16, 32, 48, 64, 96, 128}) {
      for (const int64_t columns : {8, 16, 24, 32, 48, 64, 96, 128}) {
        if (rows >= product_.rows + std::min(rows, kTileRows) ||
            columns >= product_.columns + std::min<int64_t>(columns, 16))
          continue;
        std::optional<ProductTiling> best;
        for (const ProductTiling& arranged : wave_arrangements(machine_, tile_of(rows, columns, 1))) {
          const std::optional<ProductTiling> held = holding_rows(arranged);
          if (held && (!best || cycles(*held) < cycles(*best))) best = held;
        }
        if (best) tilings.push_back(*best);
      }
    }
  }

  std::optional<ProductTiling> holding_rows(ProductTiling tiling) const {
    constexpr int64_t kMostHeldVectors = 12;  // of four registers each
    const int64_t terms = round_up(product_.depth, ProductTiling::kHeldTerms * tiling.slices);
    tiling.holds_rows = true;
    tiling.left = {DType::F16, std::min(tiling.rows, unit_.lines_for(product_.rows, tiling.rows)), terms};
    // Eight threads read a step's bytes from each of two lines. Those fall in different banks an odd number of steps
    // apart.
    constexpr int64_t kStepBytes = 2 * ProductTiling::kHeldTerms;
    tiling.right = {.lines = tiling.columns,
                    .terms = terms,
                    .padding = terms / ProductTiling::kHeldTerms % 2 == 0 ? kStepBytes : 0};
    tiling.partial_offset = tiling.operand_bytes();
    const int64_t vectors =
        ceil_div(tiling.left.lines / tiling.waves_down, 8) * terms / (ProductTiling::kHeldTerms * tiling.slices);
    const bool fits = tiling.columns % (unit_.columns * tiling.waves_across) == 0 && vectors <= kMostHeldVectors &&
                      is_possible(tiling);
    return fits && element_count(tiling.grid()) <= 2 * site_.multiprocessors ? std::optional(tiling) : std::nullopt;
  }

  // A block's two wave groups lie one above the other, or side by side. Where that would leave each so few columns that
  // reading the rows takes longer than multiplying them, they share the terms instead.
  std::optional<ProductTiling> in_wave_groups(ProductTiling tiling) const {
    if (pattern_.left != DType::F16 || tiling.rows % WaveGroups::kRows != 0 || !site_.is_large(product_)) {
      return std::nullopt;
    }
    tiling.uses_wave_groups = true;
    tiling.waves_down = tiling.rows / kTileRows;
    const int64_t sharers = machine_.waves() / tiling.waves_down;
    const bool shares_terms = tiling.columns < sharers * WaveGroups::kRows &&
                              product_.depth >= machine_.costs.product.least_terms_in_group_slices * tiling.splits;
    (shares_terms ? tiling.slices : tiling.waves_across) = sharers;
    if (std::ranges::count(machine_.wave_groups.columns, tiling.columns / tiling.waves_across) == 0)
      return std::nullopt;
    tiling.is_streamed = element_count(tiling.grid()) > (tiling.is_sole() ? 1 : 2) * site_.multiprocessors;
    cut_into_chunks(tiling);
    return is_possible(tiling) ? std::optional(tiling) : std::nullopt;
  }

  std::optional<ProductTiling> in_single_waves(const ProductTiling& tiling) const {
    std::optional<ProductTiling> best;
    for (ProductTiling arranged : wave_arrangements(machine_, tiling)) {
      if (arranged.columns % (unit_.columns * arranged.waves_across) != 0) continue;
      cut_into_chunks(arranged);
      if (is_possible(arranged) && (!best || cycles(arranged) < cycles(*best))) best = arranged;
    }
    return best;
  }

  int64_t room(const ProductTiling& tiling) const {
    return tiling.is_sole() ? machine_.sole_shared_bytes.most : machine_.paired_shared_bytes;
  }

  int64_t wanted_stages(const ProductTiling& tiling) const {
    const ProductCosts& costs = machine_.costs.product;
    if (!tiling.is_sole()) return costs.stages;
    return tiling.uses_wave_groups && pattern_.norm ? costs.sole_stages_with_moments : costs.sole_stages;
  }

  static int64_t step_terms(const ProductTiling& tiling) {
    return (tiling.uses_wave_groups ? WaveGroups::kTerms : kTileTerms) * tiling.slices;
  }

  int64_t count_steps(const ProductTiling& tiling) const {
    return ceil_div(product_.depth, step_terms(tiling) * tiling.splits);
  }

  // With as many stages as there is room for.
  ProductTiling in_chunks_of(int64_t steps, ProductTiling tiling) const {
    const int64_t terms = steps * step_terms(tiling);
    tiling.left = {pattern_.left, unit_.lines_for(product_.rows, tiling.rows), terms, tiling.uses_wave_groups};
    tiling.right = {pattern_.right, tiling.columns, terms, tiling.uses_wave_groups};
    tiling.chunks = ceil_div(count_steps(tiling), steps);
    tiling.stages = std::min(tiling.chunks, room(tiling) / (tiling.left.bytes() + tiling.right.bytes()));
    if (machine_.copies_through_registers) tiling.stages = std::min(tiling.stages, wanted_stages(tiling));
    return tiling;
  }

  // Chunks are as deep as those stages allow, unless shallower ones need less padding.
  void cut_into_chunks(ProductTiling& tiling) const {
    const int64_t lines = unit_.lines_for(product_.rows, tiling.rows);
    const int64_t term_bytes = lines * size_of(pattern_.left) + tiling.columns * size_of(pattern_.right);
    const int64_t steps = count_steps(tiling);
    // With only two stages, the padding after each line must not cost one.
    const int64_t padding = machine_.copies_through_registers ? (lines + tiling.columns) * SharedTile::kPadding : 0;
    const int64_t most = std::clamp<int64_t>(
        (room(tiling) / wanted_stages(tiling) - padding) / (term_bytes * step_terms(tiling)), 1, steps);
    int64_t chosen = most;
    for (int64_t each = most; each * 2 > most; --each) {
      if (round_up(steps, each) < round_up(steps, chosen)) chosen = each;
    }
    tiling = in_chunks_of(chosen, tiling);
    const bool is_one_round = element_count(tiling.grid()) <= 2 * site_.multiprocessors;
    if (machine_.overlaps_launches && is_one_round && tiling.stages == tiling.chunks && !site_.is_large(product_)) {
      tiling = with_fewest_barriers(tiling);
    }
  }

  // A small product has only latency to lose.
  ProductTiling with_fewest_barriers(const ProductTiling& tiling) const {
    ProductTiling whole = in_chunks_of(count_steps(tiling), tiling);
    if (whole.operand_bytes() + whole.partial_bytes() <= room(whole)) whole.partial_offset = whole.operand_bytes();
    return whole;
  }

  RightCopies right_copies(const ProductTiling& tiling) const {
    constexpr int64_t kMostSlots = 16;  // as in overlap.h
    // On an H100, wave groups were done with a smaller chunk so soon that starting its bulk copy showed.
    constexpr int64_t kLeastBytesForWaveGroups = 16 << 10;
    if (!pattern_.has_weights || machine_.copies_through_registers || tiling.ring) return RightCopies::WithRows;
    // A block that starts late has no wait to fill, and its first chunk would queue behind those weights.
    if (tiling.is_streamed) return RightCopies::WithRows;
    if (!machine_.overlaps_launches) return RightCopies::ByThreads;
    const bool has_slots = tiling.preloaded() <= kMostSlots;
    if (tiling.uses_wave_groups) {
      const bool pays = tiling.right.bytes() >= kLeastBytesForWaveGroups;
      return has_slots && pays ? RightCopies::BulkChunks : RightCopies::ByThreads;
    }
    return has_slots && tiling.preloaded() < tiling.chunks ? RightCopies::BulkChunks : RightCopies::BulkPreload;
  }

  bool is_possible(const ProductTiling& tiling) const {
    const int64_t ahead = machine_.copies_through_registers ? tiling.stages : tiling.preloaded();
    return tiling.fits_in_registers() && ahead >= std::min<int64_t>(tiling.chunks, 2) &&
           tiling.footprint().shared_bytes <= room(tiling);
  }

  const Site& site_;
  const Machine& machine_;
  const ProductPattern& pattern_;
  const Product& product_;
  MatrixUnit unit_;
};

}  // namespace

int64_t ProductTiling::finishing_width() const {
  const int64_t each = ceil_div(left.lines / splits * columns, kThreads);
  return widest_vector(product.columns, std::min(widest_result, power_of_two_from(each)));
}

int64_t ProductTiling::line_of_column(int64_t column) const {
  const int64_t run = column_run();
  const int64_t lane = column / run % kLanesInRow;
  const int64_t in_lane = column / (run * kLanesInRow) * run + column % run;
  return (in_lane / 2 * kLanesInRow + lane) * 2 + in_lane % 2;
}

bool ProductTiling::fits_in_registers() const {
  constexpr int64_t kMostSumsInThread = 64;  // beside halves; float32 operands take twice as many registers
  constexpr int64_t kMostFinishingPasses = 8;
  const int64_t shares = is_wide() ? 2 : 1;
  return sums_in_thread() <= shares * (left.dtype == DType::F16 ? kMostSumsInThread : kMostSumsInThread / 2) &&
         left.lines / splits * columns / finishing_width() <=
             shares * kMostFinishingPasses * (8 / widest_result) * kThreads;
}

Shape ProductTiling::grid() const {
  return {product.batches, ceil_div(product.columns, columns), ceil_div(product.rows, rows), splits};
}

Shape ProductTiling::ring_grid() const {
  return {product.batches, ceil_div(product.columns, columns), ceil_div(product.rows, rows * ring.value().cluster)};
}

Footprint ProductTiling::footprint() const {
  if (ring) {
    return {ring->blocks(), std::max(operand_bytes() + Ring::kBarrierBytes, sole_bytes), ring->cluster,
            kThreads + Ring::kLoadingThreads};
  }
  return {element_count(grid()), std::max({operand_bytes(), partial_offset + partial_bytes(), sole_bytes}), splits};
}

std::string ProductTiling::text() const {
  return fmt::format("{}, {} chunks of {} terms in {} stages{}", candidate_name(*this), chunks, left.terms, stages,
                     bulk_copies_text(right_copies));
}

std::vector<ProductTiling> wave_arrangements(const Machine& machine, ProductTiling tiling) {
  std::vector<ProductTiling> arrangements;
  for (int64_t down = 1; down == 1 || (down <= machine.waves() && tiling.rows % (kTileRows * down) == 0); down *= 2) {
    for (int64_t across = 1; down * across <= machine.waves(); across *= 2) {
      tiling.waves_down = down;
      tiling.waves_across = across;
      tiling.slices = machine.waves() / (down * across);
      arrangements.push_back(tiling);
    }
  }
  return arrangements;
}

ProductTiling choose_tiling(const Site& site, const ProductPattern& pattern) {
  std::vector<ProductTiling> ranked = TilingSearch(site, pattern).ranked();
  MODELC_ASSERT(!ranked.empty());
  std::vector<std::string> names(std::min(ranked.size(), kMostCandidates));
  for (size_t i = 0; i < names.size(); ++i) names[i] = candidate_name(ranked[i]);
  const Product& product = pattern.product;
  const std::string_view kind = product.is_conv ? "conv" : (pattern.norm ? "norm and matmul" : "matmul");
  return ranked[site.choose(fmt::format("{} {} {}x{}x{}x{}", kind, name_of(pattern.left), product.batches, product.rows,
                                        product.depth, product.columns),
                            names)];
}

}  // namespace modelc::codegen::gpu
