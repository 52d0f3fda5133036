#include "codegen/gpu/plan.h"

#include <algorithm>

#include "codegen/plan/describe.h"
#include "codegen/plan/half_storage.h"

namespace modelc::codegen::gpu {
namespace {

int64_t work_of(const Setting& setting, const Group& group) {
  const artifact::Launch launch = describe(setting.fusion, {group});
  return 1 + launch.bytes + launch.flops / setting.machine.costs.operations_per_byte;
}

KernelPlan plan_group(const Site& site, const Pattern& pattern) {
  const auto plan_as = [&](const auto& matched) {
    const auto tiling = choose_tiling(site, matched);
    return KernelPlan{site.group, pattern, tiling, tiling.footprint()};
  };
  return std::visit(plan_as, pattern);
}

// Every block of a launch gets the most shared memory that any asks for. So one small group with a multiprocessor to
// itself would leave each of these many blocks waiting for memory alone.
bool needs_neighbours(const Machine& machine, const KernelPlan& plan) {
  constexpr int64_t kManyRounds = 8;  // more than any layer of one drive has on an H100
  const auto* product = std::get_if<ProductTiling>(&plan.tiling);
  return plan.footprint.blocks > kManyRounds * machine.multiprocessors && (product == nullptr || !product->is_sole());
}

// A level's groups run side by side, so each is tiled for a share of the multiprocessors that follows its work.
std::vector<KernelPlan> plan_level(const Setting& setting, const Schedule& schedule, const Level& level,
                                   const std::map<ir::Value, Pattern>& patterns, Tuning& tuning) {
  std::vector<std::pair<int64_t, const Group*>> by_work;
  int64_t total = 0;
  for (const Group& group : level) total += by_work.emplace_back(work_of(setting, group), &group).first;
  std::ranges::stable_sort(by_work, std::greater(), [](const auto& entry) { return entry.first; });

  const Machine& machine = setting.machine;
  std::vector<KernelPlan> plans;
  for (const auto& [work, group] : by_work) {
    const int64_t share = std::max(machine.costs.least_share, (machine.multiprocessors * work + total / 2) / total);
    const bool may_be_sole = plans.empty() || !needs_neighbours(machine, plans.front());
    plans.push_back(plan_group({setting, schedule, *group, tuning, share, level.size() == 1, may_be_sole},
                               patterns.at(group->back().root)));
  }
  return plans;
}

Arithmetic arithmetic_of(const Pattern& pattern) {
  if (const auto* product = std::get_if<ProductPattern>(&pattern)) {
    return {.rounds_operands = product->left == DType::F16, .folds_norm = product->norm.has_value()};
  }
  if (std::holds_alternative<ProductChainPattern>(pattern)) return {.rounds_operands = true};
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
  plan.schedule = make_schedule(plan.fusion, std::move(groups), setting.storage);
  for (const Level& level : plan.schedule.levels) {
    plan.levels.push_back(plan_level(setting, plan.schedule, level, patterns, tuning));
  }
  return plan;
}

}  // namespace modelc::codegen::gpu
