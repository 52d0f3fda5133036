#include "codegen/gpu/tilings/expansion.h"

#include <algorithm>

#include "base/error.h"

namespace modelc::codegen::gpu {
namespace {

std::vector<ExpansionTiling> expansion_tilings(const Setting& setting, const Group& group) {
  const Machine& machine = setting.machine;
  const Product product = setting.product_of(group.front());
  const int64_t terms = round_up(product.depth, kTileTerms);
  std::vector<ExpansionTiling> tilings;
  for (const DepthwiseTiling& depthwise : depthwise_tilings(setting, {group.back()})) {
    const Patch& image = depthwise.patches.front();
    const int64_t rows = round_up(image.height * image.width, kTileRows);
    const ExpansionTiling tiling{{.product = product,
                                  .rows = rows,
                                  .columns = image.channels,
                                  .left = {DType::F16, rows, terms},
                                  .right = {DType::F16, image.channels, terms}},
                                 depthwise};
    const Footprint footprint = tiling.footprint();
    if (image.channels % machine.matrix.columns == 0 && footprint.shared_bytes <= machine.paired_shared_bytes &&
        footprint.blocks <= 2 * machine.multiprocessors) {
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

double expansion_cycles(const Site& site, const ExpansionTiling& tiling) {
  const ProductCosts& costs = site.machine.costs.product;
  const ProductTiling& product = tiling.product;
  const auto sums = static_cast<double>(product.rows * product.columns);
  const double multiplying = static_cast<double>(product.left.bytes()) / costs.loaded_bytes +
                             sums * static_cast<double>(product.left.terms) / costs.half_products +
                             sums / costs.results;
  return depthwise_cycles(site, {site.group.back()}, tiling.depthwise, multiplying);
}

}  // namespace

bool has_expansion_tiling(const Setting& setting, const Group& group) {
  return !expansion_tilings(setting, group).empty();
}

ExpansionTiling choose_tiling(const Site& site, const ExpansionPattern& /*pattern*/) {
  const Product product = site.product_of(site.group.front());
  return site.choose_cheapest(
      fmt::format("expansion of {} and {}", product.depth, depthwise_key(site, {site.group.back()})),
      expansion_tilings(site, site.group),
      [&](const ExpansionTiling& tiling) { return expansion_cycles(site, tiling); });
}

}  // namespace modelc::codegen::gpu
