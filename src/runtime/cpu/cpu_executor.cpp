#include "runtime/cpu/cpu_executor.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>

#include "base/cpu_features.h"
#include "base/error.h"
#include "base/tensor.h"
#include "runtime/cpu/band_chain.h"
#include "runtime/cpu/float_mode.h"
#include "runtime/cpu/platform.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/memory_plan.h"

namespace modelc::runtime::cpu {
namespace {

// One launch, or several that run as a chain.
struct Run {
  std::span<const BoundLaunch> launches;
  BandChain* chain = nullptr;
};

// An argument that is set to a frame's pixels before each warp.
struct PixelsArgument {
  void** slot = nullptr;
  size_t frame = 0;
};

void run_launch_tasks(const void* context, ThreadPool::Share share) {
  const auto& launch = *static_cast<const BoundLaunch*>(context);
  const ScopedFloatMode mode(launch.flush_denormals);
  launch.kernel(launch.arguments.data(), share.first, share.end, launch.scratch_of(share.thread, share.resumes));
}

// More threads than any launch has tasks would never work.
int useful_threads(const artifact::Manifest& manifest, const Assignment& assignment, const Options& options) {
  int most_tasks = 1;
  for (const size_t stage : assignment.stages) {
    for (const artifact::Launch& launch : manifest.stages[stage].launches) {
      most_tasks = std::max(most_tasks, launch.tasks);
    }
  }
  return std::min(most_tasks, options.threads > 0 ? options.threads : available_cores());
}

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const artifact::Reader& file, const Assignment& assignment, const Options& options)
      : stages_(assignment.stages),
        plan_(file.manifest(), assignment, {}),
        pool_(useful_threads(file.manifest(), assignment, options)) {
    with_context(file.path(), [&] { allocate(file.manifest()); });
    for (const auto& [name, extent] : plan_.weights()) file.read(file.section(name), memory_of(extent));
  }

  void prepare(const artifact::Reader& file, std::span<const Job> jobs) override {
    const artifact::Manifest& manifest = file.manifest();
    for (const size_t index : stages_) {
      const artifact::Stage& stage = manifest.stages[index];
      if (stage.launches.empty()) continue;
      const std::vector<std::byte> image = file.read(file.section(stage.code_section));
      with_context(file.path(), [&] {
        request_cpu_features(stage.features);
        const SharedObject& code = code_.try_emplace(stage.code_section, image).first->second;
        std::vector<BoundLaunch>& bound = launches_[index];
        for (const artifact::Launch& launch : stage.launches) bound.push_back(bind(manifest, index, launch, code));
      });
    }
    std::map<size_t, std::vector<Run>> runs;  // by stage
    for (const size_t stage : stages_) runs[stage] = join_chains(launches_[stage]);
    for (const Job& job : jobs) {
      std::vector<Run>& sequence = jobs_.emplace_back();
      for (const size_t stage : job.stages) sequence.insert(sequence.end(), runs[stage].begin(), runs[stage].end());
    }
  }

  std::span<std::byte> host_memory(size_t buffer) override { return memory_of(plan_.buffer(buffer)); }
  void upload(size_t /*buffer*/) override {}
  void download(size_t /*buffer*/) override {}

  void run(size_t job, std::span<const Frame> frames, std::span<double> launch_seconds) override {
    using Clock = std::chrono::steady_clock;
    point_at(frames);
    const bool timed = !launch_seconds.empty();
    for (const auto& [launches, chain] : jobs_[job]) {
      const std::span<double> seconds = launch_seconds.first(timed ? launches.size() : 0);
      launch_seconds = launch_seconds.subspan(seconds.size());
      if (chain != nullptr) {
        chain->run(pool_, seconds);
        continue;
      }
      const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
      pool_.run(launches.front().tasks, run_launch_tasks, launches.data());
      if (timed) seconds.front() = std::chrono::duration<double>(Clock::now() - start).count();
    }
    pool_.rest();
  }

  void run_launch(size_t stage, size_t launch, std::span<const Frame> frames) override {
    point_at(frames);
    const BoundLaunch& bound = launches_.at(stage).at(launch);
    pool_.run(bound.tasks, run_launch_tasks, &bound);
    pool_.rest();
  }

  void read_memory(size_t stage, const artifact::Argument& argument, std::span<std::byte> destination) override {
    copy_bytes(memory_of({plan_.bind(stage, argument).position, std::ssize(destination)}), destination.data());
  }

  void reset() override { std::ranges::fill(memory_of(plan_.all_buffers()), std::byte{0}); }

 private:
  std::span<std::byte> memory_of(Extent extent) const {
    return {memory_->data() + extent.offset, static_cast<size_t>(extent.bytes)};
  }

  // Each thread's scratch follows the plan's block.
  void allocate(const artifact::Manifest& manifest) {
    for (const size_t stage : stages_) {
      scratch_stride_ = std::max(scratch_stride_, MemoryPlan::Spacing{}.room_for(manifest.stages[stage].scratch_bytes));
    }
    const Extent scratch{plan_.total_bytes(), scratch_stride_ * pool_.size()};
    scratch_ = memory_.emplace(scratch.offset + scratch.bytes).data() + scratch.offset;
    // Takes the page faults now, and not in the first step.
    for (const Extent extent : {Extent{0, plan_.working_bytes()}, scratch}) {
      std::memset(memory_of(extent).data(), 0, static_cast<size_t>(extent.bytes));
    }
  }

  std::vector<Run> join_chains(std::span<const BoundLaunch> launches) {
    const auto ends_chain = [](const BoundLaunch& launch) { return !launch.bands || !launch.bands->written; };
    std::vector<Run> runs;
    while (!launches.empty()) {
      const auto chain = launches.first(std::ranges::find_if(launches, ends_chain) - launches.begin() + 1);
      if (BandChain::pays(chain, pool_.size())) {
        runs.push_back({chain, &chains_.emplace_back(chain, pool_.size())});
      } else {
        for (const BoundLaunch& launch : chain) runs.push_back({{&launch, 1}});
      }
      launches = launches.subspan(chain.size());
    }
    return runs;
  }

  void point_at(std::span<const Frame> frames) {
    if (frames.empty()) return;
    for (const auto [slot, frame] : pixels_arguments_) *slot = const_cast<std::byte*>(frames[frame].pixels.data());
  }

  BoundLaunch bind(const artifact::Manifest& manifest, size_t stage, const artifact::Launch& launch,
                   const SharedObject& code) {
    // Denormals can stall a frame a hundredfold, and mean nothing to a driving network. The warp is exact for any
    // matrix, and a plain model may need them.
    const bool flush_denormals =
        !manifest.interface.frames.empty() && manifest.stages[stage].phase != artifact::Phase::Warp;
    BoundLaunch bound{.kernel = reinterpret_cast<BoundLaunch::Kernel>(code.symbol(launch.symbol)),
                      .arguments = std::vector<void*>(launch.arguments.size()),
                      .tasks = launch.tasks,
                      .bands = launch.bands,
                      .flush_denormals = flush_denormals,
                      .scratch = scratch_,
                      .scratch_stride = scratch_stride_};
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      const Binding binding = plan_.bind(stage, launch.arguments[i]);
      if (binding.kind == Binding::Kind::Frame) {
        pixels_arguments_.push_back({&bound.arguments[i], static_cast<size_t>(binding.position)});
      } else {
        bound.arguments[i] = memory_->data() + binding.position;
      }
    }
    return bound;
  }

  std::vector<size_t> stages_;
  MemoryPlan plan_;
  std::optional<PageMemory> memory_;
  std::byte* scratch_ = nullptr;
  int64_t scratch_stride_ = 0;
  std::map<std::string, SharedObject> code_;             // by section
  std::map<size_t, std::vector<BoundLaunch>> launches_;  // by stage
  std::vector<PixelsArgument> pixels_arguments_;
  std::deque<BandChain> chains_;
  std::vector<std::vector<Run>> jobs_;
  ThreadPool pool_;
};

std::optional<std::string> cpu_obstacle(const artifact::Stage& stage) {
  if (stage.architecture != host_architecture()) {
    return fmt::format("it was compiled for {}, but this machine is {}", quote(stage.architecture),
                       quote(host_architecture()));
  }
  const std::vector<std::string> present = host_cpu_features();
  std::string missing;
  for (const std::string& feature : stage.features) {
    if (std::ranges::count(present, feature) == 0) missing += (missing.empty() ? "" : ", ") + quote(feature);
  }
  if (missing.empty()) return std::nullopt;
  return fmt::format("this processor lacks {}; compile the model on this machine, or with a lower --cpu", missing);
}

std::unique_ptr<Executor> make_cpu_executor(const artifact::Reader& file, const Assignment& assignment,
                                            const Options& options) {
  return std::make_unique<CpuExecutor>(file, assignment, options);
}

std::vector<std::string> describe_processor() {
  std::string text = fmt::format("{}, {} cores:", host_architecture(), available_cores());
  for (const std::string& feature : host_cpu_features()) text += " " + feature;
  return {text};
}

}  // namespace

Target target() {
  return {.name = artifact::kHostTarget,
          .obstacle = cpu_obstacle,
          .make_executor = make_cpu_executor,
          .describe_devices = describe_processor};
}

}  // namespace modelc::runtime::cpu
