#include "codegen/gpu/program.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "codegen/gpu/kernels/attention.h"
#include "codegen/gpu/kernels/depthwise.h"
#include "codegen/gpu/kernels/elementwise.h"
#include "codegen/gpu/kernels/expansion.h"
#include "codegen/gpu/kernels/product.h"
#include "codegen/gpu/kernels/product_chain.h"
#include "codegen/gpu/kernels/rows.h"
#include "codegen/gpu/kernels/running_attention.h"
#include "codegen/plan/describe.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

constexpr std::string_view kGroupBody = R"(
__builtin_assume(block >= 0 && block < $blocks);
const idx thread = $thread;
__builtin_assume(thread >= 0 && thread < $threads);
$start
$constants
$addresses
wait_for_inputs(stamp);
$values
$hold_values
$body
)";

constexpr std::string_view kGroupFunction = R"(

INLINE void $name($parameters) {
  $body
}
)";

constexpr std::string_view kEntryFunction = R"(

extern "C" __global__ void $bounds $cluster
$name($parameters) {
  const idx block = blockIdx.x;
  $body
}
)";

constexpr std::string_view kInFewerThreads = R"(
{
  if (ends_as_spare_thread($threads)) return;
  $statement
}
)";

std::string pointee_of(const Parameter& parameter) {
  return parameter.mapped.empty() ? type_name(parameter.pointer.dtype) : "MatrixMap";
}

// In pointers. A map has 128 bytes, and starts on a multiple of 64.
size_t room_for(const std::vector<Parameter>& parameters) {
  constexpr size_t kPointersInMap = 24;
  size_t room = 0;
  for (const Parameter& parameter : parameters) room += parameter.mapped.empty() ? 1 : kPointersInMap;
  return room;
}

// Gives it as a pointer.
std::string add_argument(const Parameter& parameter, artifact::Launch& launch) {
  const size_t position = launch.arguments.size();
  launch.arguments.push_back(parameter.argument);
  if (parameter.mapped.empty()) return fmt::format("a{}", position);
  launch.matrices.push_back(
      {position, static_cast<int32_t>(parameter.mapped[0]), static_cast<int32_t>(parameter.mapped[1])});
  return fmt::format("(void*)&a{}", position);
}

// Only weights are `restrict` inputs: the compiler may read such memory early, and through a cache that can be stale.
std::string declaration_of(const Parameter& parameter) {
  const bool is_restricted = parameter.written || parameter.argument.space == artifact::Argument::Space::Weights;
  return fmt::format("{}{}* {}{}, ", parameter.written ? "" : "const ", pointee_of(parameter),
                     is_restricted ? "__restrict__ " : "", parameter.pointer.name);
}

BlockCode print_planned(const Context& context, const KernelPlan& plan) {
  const auto print_as = [&](const auto& pattern) {
    using Chosen = decltype(choose_tiling(std::declval<const Site&>(), pattern));
    return print_blocks(context, pattern, std::get<Chosen>(plan.tiling));
  };
  return std::visit(print_as, plan.pattern);
}

// A claim keeps the launch's blocks apart, so the next one can start without crowding them.
std::string print_claim(Claim claim) {
  if (claim == Claim::None) return "";
  return std::string("start_next_launch();\n") + (claim == Claim::Registers ? "claim_registers(stamp);\n" : "");
}

// As a rule two blocks fit on a multiprocessor, so that the next kernel can wait beside this one.
std::string print_bounds(const Entry& entry) {
  if (entry.claim == Claim::Registers) return "WITH_CLAIMED_REGISTERS";
  if (entry.claim == Claim::SharedMemory && entry.resident_blocks > 1) return "WITH_UNCLAIMED_REGISTERS";
  return fmt::format("__launch_bounds__({}, {})", entry.threads, entry.resident_blocks);
}

class LaunchPrinter {
 public:
  LaunchPrinter(const Plan& plan, Weights& weights, CompiledStage& compiled)
      : plan_(plan), weights_(weights), compiled_(compiled) {}

  Program print() && {
    for (const std::vector<KernelPlan>& level : plan_.levels) print_level(level);
    std::vector<Footprint> footprints(launches_.size());
    std::ranges::transform(launches_, footprints.begin(), &Calls::footprint);
    const std::vector<Claim> claims = choose_claims(plan_.machine, footprints);
    for (size_t i = 0; i < launches_.size(); ++i) print_launch(i, claims[i]);
    return {callees_.functions(), std::move(entries_)};
  }

 private:
  struct Call {
    const KernelPlan* plan = nullptr;
    std::string function;
    std::vector<Parameter> parameters;
  };

  // Those of one launch.
  struct Calls {
    std::vector<Call> calls;
    Footprint footprint{};
    int64_t end_of_weights = 0;  // those that it is the first to read follow the previous launch's
  };

  // Calls of one function, such as those of sibling heads, become neighbours.
  void print_level(const std::vector<KernelPlan>& level) {
    launches_.emplace_back();
    size_t arguments = 0;
    for (const KernelPlan& plan : level) {
      Call call = print_call(plan);
      if (arguments > 0 && arguments + room_for(call.parameters) > plan_.machine.most_arguments) {
        launches_.emplace_back();
        arguments = 0;
      }
      arguments += room_for(call.parameters);
      auto& [calls, footprint, end_of_weights] = launches_.back();
      const auto last_alike = std::ranges::find(calls.rbegin(), calls.rend(), call.function, &Call::function);
      calls.insert(last_alike == calls.rend() ? calls.end() : last_alike.base(), std::move(call));
      footprint = {footprint.blocks + plan.footprint.blocks,
                   std::max(footprint.shared_bytes, plan.footprint.shared_bytes), plan.footprint.cluster,
                   std::max(footprint.threads, plan.footprint.threads)};
      end_of_weights = weights_.end();
    }
  }

  Call print_call(const KernelPlan& plan) {
    Signature signature(plan_.fusion, plan_.schedule, weights_, plan.group);
    const Machine& machine = plan_.machine;
    EarlyLoads early{.has_wait = machine.overlaps_launches &&
                                 plan.footprint.blocks <= machine.costs.resident_blocks * machine.multiprocessors};
    const BlockCode code = print_planned({machine, plan_.precision, signature, plan.group, early}, plan);
    std::string parameters;
    for (const Parameter& parameter : signature.parameters()) parameters += declaration_of(parameter);
    // NVIDIA's assembler would otherwise start some loads only after the first have arrived.
    const bool holds_values = early.has_wait && !early.values.empty();
    const std::string body =
        fill(kGroupBody,
             {{"blocks", plan.footprint.blocks},
              {"thread", plan.footprint.threads > kThreads ? fmt::format("threadIdx.x % {}", kThreads) : "threadIdx.x"},
              {"threads", kThreads},
              {"start", code.start},
              {"constants", early.constants},
              {"addresses", early.addresses},
              {"values", early.values},
              {"hold_values", holds_values ? "__syncwarp();" : ""},
              {"body", code.body}});
    return {&plan, callees_.intern("kernel", parameters + "idx block, u64* stamp", body), signature.parameters()};
  }

  // Calls of one function share its code and pick their arguments. They take the blocks from `first_block` on.
  static std::string print_alike(std::span<const Call> calls, int64_t first_block, artifact::Launch& launch) {
    const Call& call = calls.front();
    const int64_t blocks = call.plan->footprint.blocks;
    std::string passed;
    for (size_t i = 0; i < call.parameters.size(); ++i) {
      passed += fmt::format("({}*)pick((block - {}) / {}", pointee_of(call.parameters[i]), first_block, blocks);
      for (const Call& alike : calls) passed += ", " + add_argument(alike.parameters[i], launch);
      passed += "), ";
    }
    const std::string block = calls.size() > 1 ? fmt::format("(block - {}) % {}", first_block, blocks)
                                               : fmt::format("block - {}", first_block);
    return fmt::format("return {}({}{}, stamp);\n", call.function, passed, block);
  }

  // Has the cache fetch the weights of a later launch, unless they are so many that they would delay this one.
  std::string print_prefetch(size_t index, artifact::Launch& launch) const {
    constexpr int64_t kGranule = 16;
    const size_t later = index + plan_.machine.costs.prefetch_distance;
    if (!plan_.machine.overlaps_launches || later >= launches_.size()) return "";
    const int64_t first = round_up(launches_[later - 1].end_of_weights, kCacheLineBytes);
    const int64_t bytes = (launches_[later].end_of_weights - first) / kGranule * kGranule;
    if (bytes <= 0 || bytes > plan_.machine.costs.most_prefetched_bytes) return "";
    launch.arguments.push_back({artifact::Argument::Space::Weights, "", first});
    return fmt::format("prefetch(a{}, {}, {});\n", launch.arguments.size() - 1, bytes,
                       round_up(ceil_div(bytes, launches_[index].footprint.blocks), kGranule));
  }

  void print_launch(size_t index, Claim claim) {
    const auto& [calls, footprint, end_of_weights] = launches_[index];
    Level groups;
    std::vector<GroupPlan>& summaries = compiled_.plan.launches.emplace_back();
    for (const Call& call : calls) {
      groups.push_back(call.plan->group);
      summaries.push_back(call.plan->summary());
    }
    artifact::Launch& launch = compiled_.stage.launches.emplace_back(describe(plan_.fusion, groups));
    Entry entry{.cluster = footprint.cluster, .threads = footprint.threads, .claim = claim};
    std::string body;
    int64_t blocks = 0;
    for (auto first = calls.begin(), end = first; first != calls.end(); first = end) {
      end = std::find_if(first, calls.end(), [&](const Call& call) { return call.function != first->function; });
      const KernelPlan& plan = *first->plan;
      std::string statement = print_alike({first, end}, blocks, launch);
      if (plan.footprint.threads < footprint.threads) {
        statement = fill(kInFewerThreads, {{"threads", plan.footprint.threads}, {"statement", statement}});
      }
      blocks += plan.footprint.blocks * (end - first);
      body += end == calls.end() ? statement : fmt::format("if (block < {}) {}", blocks, statement);
      entry.callees.insert(first->function);
      const auto* product = std::get_if<ProductTiling>(&plan.tiling);
      entry.uses_wave_groups = entry.uses_wave_groups || (product != nullptr && product->uses_wave_groups);
      if (product != nullptr && (product->is_wide() || product->ring)) entry.resident_blocks = 1;
    }
    MODELC_ASSERT(blocks <= std::numeric_limits<int32_t>::max());
    launch.tasks = static_cast<int32_t>(blocks);
    launch.threads = static_cast<int32_t>(footprint.threads);
    const int64_t claimed_bytes = claim == Claim::SharedMemory ? plan_.machine.sole_shared_bytes.least : 0;
    launch.shared_bytes = static_cast<int32_t>(std::max(footprint.shared_bytes, claimed_bytes));
    body = print_claim(claim) + print_prefetch(index, launch) + body;
    launch.symbol = add_entry(std::move(entry), launch, body);
  }

  // Gives its name, which an equal entry may have already.
  std::string add_entry(Entry entry, const artifact::Launch& launch, const std::string& body) {
    std::string parameters;
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const bool is_map = std::ranges::count(launch.matrices, i, &artifact::MappedMatrix::argument) > 0;
      parameters += fmt::format("{} a{}, ", is_map ? "const __grid_constant__ MatrixMap" : "void*", i);
    }
    std::string name = entry_names_.intern("launch", parameters, body);
    if (entry_names_.functions().size() == entries_.size()) return name;
    entry.name = name;
    entry.definition = fill(
        kEntryFunction, {{"bounds", print_bounds(entry)},
                         {"cluster", entry.cluster > 1 ? fmt::format("__cluster_dims__({}, 1, 1)", entry.cluster) : ""},
                         {"name", name},
                         {"parameters", parameters + "u64* stamp"},
                         {"body", body}});
    entries_.push_back(std::move(entry));
    return name;
  }

  const Plan& plan_;
  Weights& weights_;
  CompiledStage& compiled_;
  std::vector<Calls> launches_;
  FunctionTable callees_;
  FunctionTable entry_names_;
  std::vector<Entry> entries_;
};

}  // namespace

Program Program::part(size_t first, size_t step) const {
  Program part;
  std::set<std::string> called;
  for (size_t i = first; i < entries.size(); i += step) {
    part.entries.push_back(entries[i]);
    called.insert(entries[i].callees.begin(), entries[i].callees.end());
  }
  std::ranges::copy_if(callees, std::back_inserter(part.callees),
                       [&](const Function& callee) { return called.contains(callee.name); });
  return part;
}

std::string Program::source(std::string_view own_entries) const {
  std::string text;
  for (const Function& callee : callees) {
    text += fill(kGroupFunction, {{"name", callee.name}, {"parameters", callee.parameters}, {"body", callee.body}});
  }
  text += own_entries;
  for (const Entry& entry : entries) text += entry.definition;
  return text;
}

Program generate_stage(const ir::Graph& graph, const Machine& machine, Precision precision, Tuning& tuning,
                       CompiledStage& compiled) {
  const Plan plan = plan_stage(graph, machine, precision, tuning);
  compiled.stage.arena_bytes = plan.schedule.arena_bytes;
  compiled.plan = {plan.fusion, plan.schedule};
  Weights weights(kCacheLineBytes);
  Program program = LaunchPrinter(plan, weights, compiled).print();
  compiled.stage.weights_section = compiled.add_section(std::move(weights).section(compiled.stage.name + ".weights"));
  tuning.end_stage(compiled.plan);
  return program;
}

}  // namespace modelc::codegen::gpu
