#include "codegen/gpu/tilings/depthwise.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace modelc::codegen::gpu {
namespace {

constexpr int64_t kLongestStrip = 8;
// Powers of two, and between them lengths that short strips divide.
constexpr std::array kTileSides{1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 16, 20, 24, 32};
constexpr int64_t kBanks = 32;  // of shared memory, a float wide each

// A wave reads shared memory once a cycle, while several compute.
int64_t strip_cycles(const Setting& setting, const ir::Node& conv, const Patch& result) {
  const Machine& machine = setting.machine;
  const DepthwiseCosts& costs = machine.costs.depthwise;
  const Window down = Window::down(setting.graph(), conv);
  const Window across = Window::across(setting.graph(), conv);
  const int64_t items = result.height * (result.width / result.strip) * result.channels;
  const int64_t reads = down.taps * across.reach(result.strip);
  const int64_t instructions = reads + result.strip * (down.taps * across.taps + costs.result);
  return std::max(ceil_div(items, machine.wave_size) * reads,
                  ceil_div(items, costs.issuing_waves * machine.wave_size) * instructions) +
         ceil_div(items, kThreads) * instructions;
}

Patch with_best_strip(const Setting& setting, const ir::Node& conv, const Patch& result, bool may_widen) {
  Patch best = result;
  for (int64_t strip = 2; strip <= kLongestStrip; ++strip) {
    Patch patch = result;
    patch.strip = strip;
    patch.width = round_up(result.width, strip);
    if (!may_widen && patch.width != result.width) continue;
    if (strip_cycles(setting, conv, patch) < strip_cycles(setting, conv, best)) best = patch;
  }
  return best;
}

// A wave covers several rows of the result, and this puts them in different banks where any pitch can.
int64_t conflict_free_pitch(const Patch& image, int64_t stride) {
  const int64_t dense = image.width * image.channels;
  for (int64_t pitch = dense; pitch < dense + kBanks; pitch += std::min<int64_t>(4, image.channels)) {
    if (pitch * stride % kBanks == image.channels % kBanks) return pitch;
  }
  return dense;
}

// Works back from the last result's tile to the patch of each image that it needs.
std::optional<DepthwiseTiling> tiling_for(const Setting& setting, const Group& group, const Patch& tile) {
  const ir::Graph& graph = setting.graph();
  const Shape& shape = setting.anchor_of(group.back()).type.shape;
  std::vector<Patch> patches(group.size() + 1, tile);
  for (size_t i = group.size(); i-- > 0;) {
    const ir::Node& conv = setting.anchor_of(group[i]);
    const int64_t multiplier = setting.product_of(group[i]).columns;
    Patch& result = patches[i + 1];
    if (result.channels % multiplier != 0) return std::nullopt;
    result = with_best_strip(setting, conv, result, i + 1 < group.size());
    patches[i] = {Window::down(graph, conv).reach(result.height), Window::across(graph, conv).reach(result.width),
                  result.channels / multiplier};
  }
  for (size_t i = 0; i < group.size(); ++i) {
    Patch& image = patches[i];
    image.pitch = conflict_free_pitch(image, Window::down(graph, setting.anchor_of(group[i])).stride);
    patches[i + 1].offset = image.offset + round_up(image.height * image.pitch, 4);
  }
  DepthwiseTiling tiling{
      std::move(patches),
      {shape[0], ceil_div(shape[1], tile.height), ceil_div(shape[2], tile.width), ceil_div(shape[3], tile.channels)}};
  if (tiling.footprint().shared_bytes > setting.machine.shared_bytes) return std::nullopt;
  return tiling;
}

std::vector<Patch> possible_tiles(const Shape& result) {
  std::vector<Patch> tiles;
  for (const int64_t channels : {8, 16, 32, 64}) {
    for (const int64_t height : kTileSides) {
      for (const int64_t width : kTileSides) {
        if (height < 2 * result[1] && width < 2 * result[2]) tiles.push_back({height, width, channels});
      }
    }
  }
  return tiles;
}

}  // namespace

double depthwise_cycles(const Site& site, const Group& convolutions, const DepthwiseTiling& tiling,
                        double other_cycles) {
  const DepthwiseCosts& costs = site.machine.costs.depthwise;
  const auto sectors = [&](const Patch& patch) {
    return patch.height * patch.width * ceil_div(patch.channels, costs.sector_channels);
  };
  const Patch& image = tiling.patches.front();
  int64_t cycles = sectors(image) + sectors(tiling.patches.back()) +
                   ceil_div(image.height * image.width * image.channels, 8 * kThreads) * costs.load_pass;
  const int64_t blocks = element_count(tiling.grid);
  const double load = static_cast<double>(blocks) / static_cast<double>(site.multiprocessors);
  for (size_t i = 0; i < convolutions.size(); ++i) {
    cycles += strip_cycles(site, site.anchor_of(convolutions[i]), tiling.patches[i + 1]);
    // The first blocks load their taps while they wait.
    if (load > 2) cycles += site.product_of(convolutions[i]).taps * site.machine.waves();
  }
  const double crowding = load <= 1 && site.machine.keeps_blocks_apart() ? costs.crowding_apart : load + 1;
  return crowding * (static_cast<double>(cycles) + other_cycles + costs.block) +
         static_cast<double>(ceil_div(blocks, 2 * site.multiprocessors)) * costs.round;
}

std::string depthwise_key(const Setting& setting, const Group& convolutions) {
  std::string key = "depthwise";
  for (const Kernel& kernel : convolutions) {
    for (const ir::Value operand : setting.anchor_of(kernel).inputs)
      key += " " + to_string(setting.graph()[operand].type.shape);
  }
  return key + " " + to_string(setting.anchor_of(convolutions.back()).type.shape);
}

std::string DepthwiseTiling::text() const {
  return fmt::format("{}x{}x{}", patches.back().height, patches.back().width, patches.back().channels);
}

std::vector<DepthwiseTiling> depthwise_tilings(const Setting& setting, const Group& convolutions) {
  std::vector<DepthwiseTiling> tilings;
  for (const Patch& tile : possible_tiles(setting.anchor_of(convolutions.back()).type.shape)) {
    if (const auto tiling = tiling_for(setting, convolutions, tile)) tilings.push_back(*tiling);
  }
  return tilings;
}

DepthwiseTiling choose_tiling(const Site& site, const DepthwisePattern& /*pattern*/) {
  return site.choose_cheapest(
      depthwise_key(site, site.group), depthwise_tilings(site, site.group),
      [&](const DepthwiseTiling& tiling) { return depthwise_cycles(site, site.group, tiling); });
}

}  // namespace modelc::codegen::gpu
