#include "codegen/gpu/tilings/running_attention.h"

#include "base/error.h"

namespace modelc::codegen::gpu {
namespace {

// More of either would not fit in a thread's registers.
constexpr int64_t kMostColumns = 96;
constexpr int64_t kMostTilesInStep = 4;  // of kTileTerms keys

// The most that need no more padding than the others.
int64_t tiles_in_step(int64_t tiles) {
  int64_t best = std::min(tiles, kMostTilesInStep);
  for (int64_t each = best - 1; each > 1; --each) {
    if (round_up(tiles, each) < round_up(tiles, best)) best = each;
  }
  return best;
}

// The fewest queries first.
std::vector<RunningAttentionTiling> running_tilings(const Machine& machine, const RunningAttentionPattern& pattern) {
  const Product& scoring = pattern.scoring;
  const int64_t depth = round_up(scoring.depth, kTileTerms);
  std::vector<RunningAttentionTiling> tilings;
  for (int64_t down = 1; down <= machine.waves() && down / 2 * kTileRows < scoring.rows; down *= 2) {
    ProductTiling mix{.product = pattern.mixing,
                      .rows = down * kTileRows,
                      .columns = round_up(pattern.mixing.columns, kTileTerms),
                      .waves_down = down,
                      .slices = machine.waves() / down};
    const int64_t step_keys = kTileTerms * tiles_in_step(ceil_div(scoring.columns, mix.slices * kTileTerms));
    const int64_t keys = round_up(scoring.columns, mix.slices * step_keys);
    mix.left = {DType::F16, mix.rows, keys};
    mix.right = {DType::F16, keys, mix.columns};
    const RunningAttentionTiling tiling{
        scoring, {DType::F16, mix.rows, depth}, {DType::F16, keys, depth}, mix, step_keys};
    if (mix.columns <= kMostColumns && tiling.footprint().shared_bytes <= machine.shared_bytes) {
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace

bool has_running_attention_tiling(const Machine& machine, const RunningAttentionPattern& pattern) {
  return machine.matrix.has_running_softmax && !running_tilings(machine, pattern).empty();
}

// Each block reads all of a head's keys and values, so there should be no more blocks than multiprocessors.
RunningAttentionTiling choose_tiling(const Site& site, const RunningAttentionPattern& pattern) {
  const Product& scoring = pattern.scoring;
  return site.choose_cheapest(
      fmt::format("attention {}x{}x{}x{}", scoring.batches, scoring.rows, scoring.depth, scoring.columns),
      running_tilings(site.machine, pattern),
      [&](const RunningAttentionTiling& tiling) { return std::max(tiling.footprint().blocks, site.multiprocessors); });
}

}  // namespace modelc::codegen::gpu
