#include "codegen/cpu/backend.h"

#include <algorithm>

#include "base/error.h"
#include "codegen/cpu/chains.h"
#include "codegen/cpu/plan.h"
#include "codegen/cpu/prelude.h"
#include "codegen/cpu/toolchain.h"
#include "codegen/plan/describe.h"
#include "codegen/plan/half_storage.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::cpu {
namespace {

constexpr std::string_view kTaskLoop = R"(
for (idx task = first; task < end; ++task) {
  $body
}
)";

constexpr std::string_view kLaunchPrefix = "launch";
constexpr std::string_view kLaunchParameters = "void* const* arguments, i32 first, i32 end, void* scratch";

constexpr std::string_view kDefinition = R"(

$linkage void $name($parameters) {
  $body
}
)";

// A level with less work than this is over before another thread could join in.
constexpr int64_t kParallelFlops = 100'000;
constexpr int64_t kParallelBytes = 48'000;

// Halves pay only for values that would not stay in the second-level cache.
StorageType storage_of(const Fusion& fusion, const Isa& isa, Precision precision) {
  constexpr int64_t kFewestHalves = int64_t{256} * 1024;
  return precision == Precision::Mixed && isa.outruns_cache ? large_results_as_halves(fusion, kFewestHalves) : nullptr;
}

// Prints a stage's functions and collects its weights. Each level becomes one launch.
class StagePrinter {
 public:
  StagePrinter(const ir::Graph& graph, const Isa& isa, Precision precision)
      : isa_(isa),
        precision_(precision),
        fusion_(fuse(graph, {.computes_conv_image_once = true, .reads_quantized_bytes = true})),
        storage_(storage_of(fusion_, isa, precision)),
        chains_(find_chains(fusion_, make_schedule(fusion_, separate_groups(fusion_), storage_), isa, precision)),
        schedule_(make_schedule(fusion_, separate_groups(fusion_), storage_, {}, chains_.last_uses)) {}

  void print_launches(artifact::Stage& stage) {
    stage.arena_bytes = schedule_.arena_bytes;
    for (const Level& level : schedule_.levels) stage.launches.push_back(print_launch(level));
    stage.scratch_bytes = scratch_bytes_;
    stage.features.insert(stage.features.end(), more_features_.begin(), more_features_.end());
  }

  const std::vector<Function>& functions() const { return functions_.functions(); }
  StagePlan plan() const { return {fusion_, schedule_, launches_}; }
  Weights take_weights() { return std::move(weights_); }

 private:
  struct Call {
    std::string start;  // "kernel_3(arguments[0], arguments[1], "
    int64_t tasks;
  };

  Call print_group(const Group& group, artifact::Launch& launch) {
    TrialSignature trial(fusion_, schedule_, group);
    const bool is_chained = chains_.links.contains(group.back().root);
    const KernelPlan plan = plan_kernel({{trial.signature, group.back()}, isa_, precision_, is_chained});
    const int64_t tasks = launches_.back().emplace_back(summary_of(group, plan)).tasks;
    more_features_.merge(more_features_of(plan, isa_));

    Signature signature(fusion_, schedule_, weights_, group);
    Scratch scratch;
    const Context context{{{signature, group.back()}, isa_, precision_, is_chained}, functions_, scratch};
    const std::string body = std::visit([&](const auto& chosen) { return print_task(context, chosen); }, plan);
    scratch_bytes_ = std::max(scratch_bytes_, scratch.bytes());

    std::string parameters;
    std::string passed;
    for (const Parameter& parameter : signature.parameters()) {
      parameters += fmt::format("{}{}* restrict {}, ", parameter.written ? "" : "const ",
                                type_name(parameter.pointer.dtype), parameter.pointer.name);
      passed += fmt::format("arguments[{}], ", launch.arguments.size());
      launch.arguments.push_back(parameter.argument);
    }
    if (is_chained) launch.bands = bands_in(signature, group.back().root);
    const std::string name = functions_.intern("kernel", parameters + "idx first, idx end, f32* restrict scratch",
                                               fill(kTaskLoop, {{"body", body}}));
    return {name + "(" + passed, tasks};
  }

  // A chained kernel is alone in its launch, so its parameters are the launch's arguments.
  artifact::Bands bands_in(Signature& signature, ir::Value root) const {
    const auto position_of = [&](ir::Value value) {
      const std::string name = signature.pointer_to(value).name;
      const auto is_it = [&](const Parameter& parameter) { return parameter.pointer.name == name; };
      return static_cast<size_t>(std::ranges::find_if(signature.parameters(), is_it) - signature.parameters().begin());
    };
    auto [bands, source] = chains_.links.at(root);
    if (bands.read) bands.read->argument = position_of(source);
    if (bands.written) bands.written->argument = position_of(root);
    return bands;
  }

  artifact::Launch print_launch(const Level& level) {
    artifact::Launch launch = describe(fusion_, level);
    const bool is_parallel = launch.flops >= kParallelFlops || launch.bytes >= kParallelBytes;
    std::string body;
    int64_t tasks = 0;
    launches_.emplace_back();
    for (const Group& group : level) {
      const Call call = print_group(group, launch);
      const std::string_view pattern = is_parallel
                                           ? "$call most(first - $before, 0), least(end - $before, $tasks), scratch);\n"
                                           : "$call 0, $tasks, scratch);\n";
      body += fill(pattern,
                   {{"call", call.start.substr(0, call.start.size() - 1)}, {"before", tasks}, {"tasks", call.tasks}});
      tasks += call.tasks;
    }
    MODELC_ASSERT(tasks <= std::numeric_limits<int32_t>::max());
    launch.tasks = is_parallel ? static_cast<int32_t>(tasks) : 1;
    launch.symbol = functions_.intern(std::string(kLaunchPrefix), std::string(kLaunchParameters), body);
    return launch;
  }

  const Isa& isa_;
  Precision precision_;
  Fusion fusion_;
  StorageType storage_;
  Chains chains_;
  Schedule schedule_;
  Weights weights_;
  FunctionTable functions_;
  std::vector<std::vector<GroupPlan>> launches_;
  int64_t scratch_bytes_ = 0;
  std::set<std::string> more_features_;
};

bool is_inline(const Function& function) { return function.name.starts_with(kInlinePrefix); }

std::string print_definition(const Function& function) {
  const bool is_entry = function.name.starts_with(kLaunchPrefix);
  return fill(kDefinition, {{"linkage", is_entry ? "ENTRY" : (is_inline(function) ? "INLINE" : "INTERNAL")},
                            {"name", function.name},
                            {"parameters", function.parameters},
                            {"body", function.body}});
}

std::string print_header(const Isa& isa, const std::vector<Function>& functions) {
  std::string header = print_prelude(isa) + R"(
#define ENTRY __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden"), noinline))
)";
  for (const Function& function : functions) {
    if (function.name.starts_with(kLaunchPrefix)) continue;
    header += is_inline(function) ? print_definition(function)
                                  : fmt::format("INTERNAL void {}({});\n", function.name, function.parameters);
  }
  return header;
}

// Files to build side by side. Their number depends on the source alone, so every machine builds the same bytes.
std::vector<std::string> split_into_files(const std::string& header, const std::vector<Function>& functions) {
  constexpr size_t kFunctionsPerFile = 12;
  constexpr size_t kMaxFiles = 16;
  std::vector<std::string> files(std::clamp<size_t>(functions.size() / kFunctionsPerFile, 1, kMaxFiles), header);
  for (const Function& function : functions) {
    const auto is_shorter = [](const std::string& a, const std::string& b) { return a.size() < b.size(); };
    *std::min_element(files.begin(), files.end(), is_shorter) += print_definition(function);
  }
  return files;
}

}  // namespace

CompiledStage compile_stage(const pipeline::Stage& stage, const Options& options) {
  return compile_stage(stage, options, isa_named(options.cpu));
}

CompiledStage compile_stage(const pipeline::Stage& stage, const Options& options, const Isa& isa) {
  CompiledStage compiled{{stage.name, stage.phase, "cpu", isa.architecture, isa.features}};
  StagePrinter printer(stage.graph, isa, options.precision);
  printer.print_launches(compiled.stage);
  compiled.plan = printer.plan();
  if (compiled.stage.launches.empty()) return compiled;

  const std::string header = print_header(isa, printer.functions());
  compiled.source = header;
  std::vector<Function> functions = printer.functions();
  std::erase_if(functions, is_inline);
  for (const Function& function : functions) compiled.source += print_definition(function);
  const Language c{".c", {"-std=gnu11", "-O2", "-funswitch-loops", "-ffp-contract=fast"}};
  compiled.set_code(build_shared_object(split_into_files(header, functions), isa, options, c));
  compiled.stage.weights_section = compiled.add_section(printer.take_weights().section(stage.name + ".weights"));
  return compiled;
}

}  // namespace modelc::codegen::cpu
