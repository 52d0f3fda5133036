#include "codegen/simulator/backend.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "codegen/cpu/toolchain.h"
#include "codegen/print/device_code.h"
#include "codegen/print/function_table.h"
#include "codegen/print/text.h"

namespace modelc::codegen::simulator {
namespace {

// A thread's state and its stack. The odd part keeps the threads out of each other's cache sets.
constexpr int64_t kThreadBytes = 40 * 1024 + 3 * 64;
constexpr int64_t kGuardBytes = 1024;

// Modules are built side by side, but each builds the simulator again.
constexpr size_t kEntriesInModule = 16;

constexpr std::string_view kRunTasks = R"(
const simulator::Launch launch{"$kernel", [](void* const* a) { $kernel($arguments nullptr); }, $threads, $shared_bytes, $cluster};
for (i32 task = first; task < end; ++task) simulator::run_task(launch, arguments, task, (u8*)scratch);
)";

constexpr std::string_view kTasksFunction = R"(

extern "C" __attribute__((visibility("default"))) void $name(void* const* arguments, i32 first, i32 end, void* scratch) {
  $body
}
)";

std::set<std::string> frame_buffers(const ir::Graph& graph) {
  std::set<std::string> names;
  for (const ir::Node& node : graph.nodes) {
    if (node.is<ir::Warp>()) names.insert(graph[node.inputs[0]].as<ir::Input>()->buffer);
  }
  return names;
}

// The CPU executor gives a frame's address, and a GPU's kernel takes a pointer to that.
std::string print_tasks(const artifact::Launch& launch, int64_t cluster, const std::set<std::string>& frames) {
  std::string arguments;
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto matrix = std::ranges::find(launch.matrices, i, &artifact::MappedMatrix::argument);
    arguments += matrix != launch.matrices.end()
                     ? fmt::format("{{(f16*)a[{}], {}, {}}}, ", i, matrix->rows, matrix->columns)
                     : fmt::format("{}a[{}], ", frames.contains(launch.arguments[i].buffer) ? "(void*)&" : "", i);
  }
  return fill(kRunTasks, {{"kernel", launch.symbol},
                          {"arguments", arguments},
                          {"threads", launch.threads},
                          {"shared_bytes", launch.shared_bytes},
                          {"cluster", cluster}});
}

std::string print_intrinsics_after(const std::string& declarations) {
  return fmt::format("\nconstexpr u64 kThreadBytes = {}, kGuardBytes = {};\n{}{}", kThreadBytes, kGuardBytes,
                     declarations,
                     device_code({"simulator/device/stacks.h", "simulator/device/threads.h",
                                  "simulator/device/intrinsics.h", "simulator/device/matrices.h"}));
}

}  // namespace

std::string print_intrinsics() {
  return print_intrinsics_after(fmt::format("\nextern \"C\" {{{}}}\n", device_code({"cpu/device/c_maths.h"})));
}

std::string print_intrinsics_without_maths() { return print_intrinsics_after(""); }

void build(const ir::Graph& graph, const std::string& prelude, const gpu::Program& program, const cpu::Options& options,
           CompiledStage& compiled) {
  const std::vector<gpu::Entry>& entries = program.entries;
  std::vector<std::string> modules(std::clamp<size_t>(entries.size() / kEntriesInModule, 1, 16));
  for (size_t i = 0; i < modules.size(); ++i) modules[i] = prelude + program.part(i, modules.size()).source();

  artifact::Stage& stage = compiled.stage;
  const std::set<std::string> frames = frame_buffers(graph);
  FunctionTable functions;
  for (artifact::Launch& launch : stage.launches) {
    const auto entry = std::ranges::find(entries, launch.symbol, &gpu::Entry::name);
    const int64_t cluster = entry->cluster;
    MODELC_ASSERT(launch.tasks % cluster == 0);
    const int64_t block_bytes = launch.threads * kThreadBytes + launch.shared_bytes + 2 * kGuardBytes;
    stage.scratch_bytes = std::max(stage.scratch_bytes, cluster * block_bytes);
    const size_t known = functions.functions().size();
    const std::string body = print_tasks(launch, cluster, frames);
    launch.symbol = functions.intern("simulate", "", body);
    launch.matrices.clear();
    launch.tasks /= static_cast<int32_t>(cluster);
    if (functions.functions().size() == known) continue;
    modules[(entry - entries.begin()) % modules.size()] +=
        fill(kTasksFunction, {{"name", launch.symbol}, {"body", body}});
  }

  const cpu::Isa isa = cpu::isa_named(options.cpu);
  stage.simulates = std::exchange(stage.architecture, isa.architecture);
  stage.target = artifact::kHostTarget;
  stage.features = isa.features;
  // Most of a test's time is this build, and more optimisation does not repay itself.
  const cpu::Language language{
      ".cpp", {"-std=gnu++17", "-O1", "-ffp-contract=off", "-fno-exceptions", "-fno-threadsafe-statics"}};
  compiled.set_code(cpu::build_shared_object(modules, isa, options, language));
}

}  // namespace modelc::codegen::simulator
