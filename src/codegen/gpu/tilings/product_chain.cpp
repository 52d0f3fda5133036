#include "codegen/gpu/tilings/product_chain.h"

#include <algorithm>

#include "base/error.h"

namespace modelc::codegen::gpu {
namespace {

// The steps of one wave, with the trip of the slices' sums through shared memory counted as steps too.
int64_t wave_steps(const ProductTiling& tiling) {
  const int64_t down = tiling.rows / tiling.waves_down / kTileRows;
  const int64_t across = ceil_div(tiling.columns / tiling.waves_across, 16);
  return tiling.left.terms / (kTileTerms * tiling.slices) * (down + across) + tiling.slices * down * across;
}

// `columns` and `terms` are a block's. Those of a cluster's blocks must not be padded.
std::optional<ProductTiling> arrange_waves(const Machine& machine, ProductTiling tiling, int64_t columns,
                                           int64_t terms) {
  const Product& product = tiling.product;
  const int64_t lines = product.rows < kTileRows && machine.matrix.takes_short_rows ? product.rows : tiling.rows;
  std::optional<ProductTiling> best;
  for (int64_t down = 1; down * kTileRows <= tiling.rows; down *= 2) {
    for (int64_t across = 1; down * across <= machine.waves(); across *= 2) {
      tiling.waves_down = down;
      tiling.waves_across = across;
      tiling.slices = machine.waves() / (down * across);
      tiling.columns = round_up(columns, machine.matrix.columns * across);
      tiling.left = {DType::F16, lines, round_up(terms, kTileTerms * tiling.slices)};
      tiling.right = {DType::F16, tiling.columns, tiling.left.terms};
      const bool pads_a_part = (columns < product.columns && tiling.columns > columns) ||
                               (terms < product.depth && tiling.left.terms > terms);
      const auto cost = [](const ProductTiling& each) { return std::pair(each.right.bytes(), wave_steps(each)); };
      if (!pads_a_part && tiling.fits_in_registers() && (!best || cost(tiling) < cost(*best))) best = tiling;
    }
  }
  return best;
}

std::optional<ProductChainTiling> chain_tiling(const Machine& machine, const ProductChainPattern& pattern, int64_t rows,
                                               int64_t splits) {
  if (pattern.products.front().columns % splits != 0) return std::nullopt;
  ProductChainTiling chain;
  int64_t partial_bytes = 0;
  for (const Product& product : pattern.products) {
    const bool is_first = chain.layers.empty();
    const std::optional<ProductTiling> tiling =
        arrange_waves(machine, {.product = product, .rows = rows, .splits = is_first ? 1 : splits},
                      product.columns / (is_first ? splits : 1), product.depth / (is_first ? 1 : splits));
    if (!tiling) return std::nullopt;
    chain.layers.push_back({*tiling});
    partial_bytes = std::max(partial_bytes, tiling->partial_bytes());
  }
  // The first operands are done with before any sum is written over them.
  for (ProductChainTiling::Layer& layer : chain.layers) {
    layer.left_offset = chain.shared_bytes;
    layer.right_offset = layer.left_offset + layer.tiling.left.bytes();
    chain.shared_bytes = std::max(layer.right_offset + layer.tiling.right.bytes(), partial_bytes);
  }
  return chain.shared_bytes <= machine.paired_shared_bytes ? std::optional(chain) : std::nullopt;
}

// With the fewest splits that fit, and the fewest rows first. A cluster saves a launch but reads more, so it pays only
// while the GPU has room to spare, and only if it needs no launch beside it.
std::vector<ProductChainTiling> chain_tilings(const Machine& machine, const ProductChainPattern& pattern) {
  const int64_t all_rows = pattern.products.front().rows;
  const bool may_split = pattern.products.size() == 2 && !pattern.is_tapped && all_rows >= kTileRows;
  std::vector<ProductChainTiling> tilings;
  for (int64_t splits = 1; tilings.empty() && splits <= (may_split ? machine.cluster_blocks : 1); splits *= 2) {
    for (const int64_t rows : {16, 32, 64}) {
      const std::optional<ProductChainTiling> tiling = chain_tiling(machine, pattern, rows, splits);
      if (!tiling || rows >= all_rows + kTileRows) continue;
      if (splits == 1 || tiling->footprint().blocks <= machine.multiprocessors) tilings.push_back(*tiling);
    }
  }
  return tilings;
}

}  // namespace

std::string ProductChainTiling::text() const { return fmt::format("{} rows splits {}", rows(), splits()); }

bool has_product_chain_tiling(const Machine& machine, const ProductChainPattern& pattern) {
  return !chain_tilings(machine, pattern).empty();
}

// Each block reads all the weights, so there should be no more blocks than run at once.
ProductChainTiling choose_tiling(const Site& site, const ProductChainPattern& pattern) {
  std::vector<ProductChainTiling> tilings = chain_tilings(site.machine, pattern);
  std::ranges::stable_sort(tilings, {}, [&](const ProductChainTiling& tiling) {
    return std::max(tiling.footprint().blocks, 2 * site.multiprocessors);
  });
  std::string key = fmt::format("products {}x{}", pattern.products.front().rows, pattern.products.front().depth);
  for (const Product& product : pattern.products) key += fmt::format("x{}", product.columns);
  std::vector<std::string> names(tilings.size());
  std::ranges::transform(tilings, names.begin(), &ProductChainTiling::text);
  return tilings.at(site.choose(key, names));
}

}  // namespace modelc::codegen::gpu
