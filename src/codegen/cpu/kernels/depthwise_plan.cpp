#include "base/error.h"
#include "codegen/cpu/kernels/depthwise.h"
#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

// As many outputs as the registers hold, and if possible a number that divides the row.
int64_t choose_tile_width(const Site& site, int64_t held_taps) {
  const int64_t width = site.anchor().type.shape[2];
  const int64_t most = std::min<int64_t>(site.isa.registers - held_taps - 1, 16);
  for (int64_t tile = most; tile >= 8; --tile) {
    if (width % tile == 0) return tile;
  }
  return ceil_div(width, ceil_div(width, most));
}

// Copying a pixel does not pay for short filters over few channels.
bool reads_in_place(const Site& site) {
  constexpr int64_t kMostTapsDown = 3;
  constexpr int64_t kMostChannels = 128;
  if (site.window_down().taps > kMostTapsDown || site.operand_shape(0)[3] > kMostChannels) return false;
  const GroupRead read = print_group_read(site, {"image", "output", "y", "x", "c"}, "pixel");
  return read.address && read.code.lane_loops == 0 && site.product().tap_depth() == 1;
}

}  // namespace

std::string DepthwisePlan::text() const {
  return fmt::format("{}, bands of {} lines, tiles of {} pixels", in_place ? "in place" : "from a copy", band_lines,
                     tile);
}

std::optional<DepthwisePlan> plan_depthwise(const Site& site) {
  constexpr int64_t kMostTapsAcross = 64;
  constexpr int64_t kMostHeldTaps = 7;
  const Product sizes = site.product();
  const int64_t taps_across = site.window_across().taps;
  const bool group_fills_vector = sizes.columns >= site.isa.lanes && sizes.tap_depth() > 1;
  if (sizes.batches == 1 || group_fills_vector || taps_across > kMostTapsAcross ||
      !ir::is_constant(site.graph(), site.anchor().inputs[1])) {
    return std::nullopt;
  }
  const Shape& result = site.anchor().type.shape;
  const int64_t vectors = ceil_div(result[3], site.isa.lanes);
  const int64_t held_taps = std::min(taps_across, kMostHeldTaps);
  DepthwisePlan plan{held_taps, choose_tile_width(site, held_taps), reads_in_place(site)};
  // With a copy, two threads split the rows as a matrix product does, which for a small image is not at all.
  const int64_t bands = result[1] * result[2] <= 144 ? 1 : round_up(ceil_div(result[1], 16), 2);
  plan.band_lines = site.band_lines(plan.in_place ? deal_items(result[1], result[2] * vectors * sizes.taps).per_task
                                                  : ceil_div(result[1], bands));
  plan.grid = {result[0], ceil_div(result[1], plan.band_lines),
               plan.in_place ? 1 : ceil_div(vectors, vectors_in_cache_line(site.isa))};
  return plan;
}

GroupRead print_group_read(const Site& site, const PixelNames& at, const std::string& name) {
  const Shape& image = site.operand_shape(0);
  const Product sizes = site.product();
  const LaneAxis output{at.group, site.anchor().type.shape[3]};
  const Coordinates pixel{
      Index::variable(at.image, image[0]), Index::variable(at.y, image[1]), Index::variable(at.x, image[2]),
      output.index() / sizes.columns * sizes.tap_depth() + Index::variable(at.channel, sizes.tap_depth())};
  const ir::Value value = site.anchor().inputs[0];
  return {print_vector_read(site, output, value, pixel, name), address_of(site, value, pixel)};
}

}  // namespace modelc::codegen::cpu
