#include "codegen/gpu/plan.h"

#include <algorithm>

#include "codegen/plan/describe.h"
#include "codegen/plan/half_storage.h"

namespace modelc::codegen::gpu {
namespace {

// Up to one in so many multiprocessors, or so small a part of the work, decides nothing for a launch.
constexpr int64_t kFew = 4;

// In bytes that take as long to arrive.
int64_t work_of(const Setting& setting, const Group& group, const Pattern& pattern) {
  const Costs& costs = setting.machine.costs;
  const artifact::Launch launch = describe(setting.fusion, {group});
  const int64_t flops =
      launch.flops * (std::holds_alternative<DepthwisePattern>(pattern) ? costs.depthwise.slowness : 1);
  return 1 + launch.bytes + flops / costs.operations_per_byte;
}

// Whether its number of blocks follows its share of the multiprocessors.
bool adapts_to_share(const Pattern& pattern) {
  return std::holds_alternative<ProductPattern>(pattern) || std::holds_alternative<DepthwisePattern>(pattern) ||
         std::holds_alternative<ExpansionPattern>(pattern);
}

KernelPlan plan_group(const Site& site, const Pattern& pattern) {
  const auto plan_as = [&](const auto& matched) {
    const auto tiling = choose_tiling(site, matched);
    return KernelPlan{site.group, pattern, tiling, tiling.footprint()};
  };
  return std::visit(plan_as, pattern);
}

// A level's groups run side by side, so each is tiled for a share of the multiprocessors that follows its work. In a
// short launch each block should have one to itself, so the groups that adapt least go first, and the rest share what
// they leave.
std::vector<KernelPlan> plan_level(const Setting& setting, const Schedule& schedule, const Level& level,
                                   const std::map<ir::Value, Pattern>& patterns, Tuning& tuning) {
  const auto pattern_of = [&](const Group& group) -> const Pattern& { return patterns.at(group.back().root); };
  std::map<ir::Value, int64_t> works;
  int64_t total = 0;
  for (const Group& group : level) total += works[group.back().root] = work_of(setting, group, pattern_of(group));
  const auto work_in = [&](const Group& group) { return works.at(group.back().root); };
  Level groups = level;
  std::ranges::stable_sort(
      groups, {}, [&](const Group& group) { return std::pair(adapts_to_share(pattern_of(group)), work_in(group)); });

  const Machine& machine = setting.machine;
  const bool is_short = total <= machine.costs.short_launch_bytes * machine.multiprocessors;
  int64_t unused = machine.multiprocessors;
  int64_t work_left = total;
  int64_t share = 0;
  int64_t light_blocks = 0;  // of kernels other than products
  std::vector<KernelPlan> plans;
  for (const Group& group : groups) {
    const int64_t work = work_in(group);
    // Twins get one share, and so one tiling.
    if (plans.empty() || work != work_in(plans.back().group)) {
      share = std::max(machine.costs.least_share,
                       is_short ? unused * work / work_left : (machine.multiprocessors * work + total / 2) / total);
    }
    // Every block of a launch gets the most shared memory that any asks for, so the others would each run alone too.
    const bool may_be_sole = kFew * light_blocks <= machine.multiprocessors && (is_short || kFew * work >= total);
    const auto plan_with = [&](Tuning& choices) {
      return plan_group({setting, schedule, group, choices, share, level.size() == 1, may_be_sole}, pattern_of(group));
    };
    plans.push_back(plan_with(tuning));
    // A share is part of a tuning key, so it follows the default tilings and not the tuned ones.
    Tuning defaults;
    const int64_t blocks = plan_with(defaults).footprint.blocks;
    light_blocks += std::holds_alternative<ProductPattern>(pattern_of(group)) ? 0 : blocks;
    unused -= std::min(unused, kFew * blocks <= unused ? blocks : std::min(blocks, share));
    work_left -= work;
  }
  // Blocks start in order, and a long one that started last would end the launch alone.
  std::ranges::stable_sort(plans, std::greater(),
                           [&](const KernelPlan& plan) { return work_in(plan.group) / plan.footprint.blocks; });
  return plans;
}

// A block of a light kernel does little but wait for its loads, so a multiprocessor should hold many. Beside a kernel
// with tiles it holds two, since every block gets the most registers and shared memory that any in its launch needs.
std::vector<Level> split_level(const Setting& setting, const Level& level,
                               const std::map<ir::Value, Pattern>& patterns) {
  constexpr int64_t kElementsInBlock = 8 * kThreads;
  Level light;
  Level others;
  int64_t light_elements = 0;
  for (const Group& group : level) {
    const Pattern& pattern = patterns.at(group.back().root);
    const bool is_light =
        std::holds_alternative<ElementwisePattern>(pattern) || std::holds_alternative<RowsPattern>(pattern);
    (is_light ? light : others).push_back(group);
    light_elements += is_light ? setting.graph()[group.back().root].type.elements() : 0;
  }
  const Machine& machine = setting.machine;
  const bool pays = machine.overlaps_launches && !others.empty() &&
                    light_elements / kElementsInBlock > machine.costs.most_light_blocks * machine.multiprocessors;
  return pays ? std::vector<Level>{others, light} : std::vector<Level>{level};
}

Arithmetic arithmetic_of(const Pattern& pattern) {
  if (const auto* product = std::get_if<ProductPattern>(&pattern)) {
    return {.rounds_operands = product->left == DType::F16, .folds_norm = product->norm.has_value()};
  }
  if (std::holds_alternative<ProductChainPattern>(pattern)) return {.rounds_operands = true, .hands_on_half = true};
  if (std::holds_alternative<ExpansionPattern>(pattern) || std::holds_alternative<RunningAttentionPattern>(pattern))
    return {.rounds_operands = true};
  const auto* attention = std::get_if<AttentionPattern>(&pattern);
  return {.rounds_operands = attention != nullptr && attention->operands == DType::F16};
}

}  // namespace

GroupPlan KernelPlan::summary() const {
  const auto summarize = [&](const auto& chosen) {
    return GroupPlan{
        group, chosen.kName, chosen.text(), footprint.blocks, footprint.shared_bytes, arithmetic_of(pattern)};
  };
  return std::visit(summarize, tiling);
}

Plan plan_stage(const ir::Graph& graph, const Machine& machine, Precision precision, Tuning& tuning) {
  Plan plan{machine, precision, fuse(graph, {.stores_conv_image_channels_last = true})};
  const Setting setting{plan.fusion, machine, precision, gpu_storage(plan.fusion, precision)};
  std::vector<Group> groups;
  std::map<ir::Value, Pattern> patterns;
  for (Match& match : match_patterns(setting)) {
    patterns.emplace(match.group.back().root, match.pattern);
    groups.push_back(std::move(match.group));
  }
  plan.schedule = make_schedule(plan.fusion, std::move(groups), setting.storage, {}, {}, kCacheLineBytes);
  for (const Level& level : plan.schedule.levels) {
    for (const Level& part : split_level(setting, level, patterns))
      plan.levels.push_back(plan_level(setting, plan.schedule, part, patterns, tuning));
  }
  return plan;
}

}  // namespace modelc::codegen::gpu
