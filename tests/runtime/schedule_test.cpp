// Stages on a target whose memory the host cannot see, as a GPU's will be.
#include "runtime/cpu/cpu_executor.h"
#include "runtime/toy.h"

namespace modelc::runtime {
namespace {

using namespace modelc::test;

// Runs on the CPU, but shows the host only staging copies, so that a missing transfer gives a wrong result.
class StagedExecutor final : public Executor {
 public:
  static inline int jobs_run = 0;

  StagedExecutor(const artifact::Reader& file, const Assignment& assignment, const Options& options)
      : device_(cpu::target().make_executor(file, assignment, options)) {
    for (const size_t buffer : assignment.buffers) staging_[buffer].resize(device_->host_memory(buffer).size());
  }

  void prepare(const artifact::Reader& file, std::span<const Job> jobs) override {
    device_->prepare(file, jobs);
    jobs_.assign(jobs.begin(), jobs.end());
  }
  std::span<std::byte> host_memory(size_t buffer) override { return staging_.at(buffer); }
  void upload(size_t buffer) override { std::ranges::copy(staging_.at(buffer), device_->host_memory(buffer).begin()); }
  void download(size_t buffer) override {
    std::ranges::copy(device_->host_memory(buffer), staging_.at(buffer).begin());
  }
  void run(size_t job, std::span<const Frame> frames, std::span<double> launch_seconds) override {
    ++jobs_run;
    for (const size_t buffer : jobs_[job].uploads) upload(buffer);
    device_->run(job, frames, launch_seconds);
    for (const size_t buffer : jobs_[job].downloads) download(buffer);
  }
  void reset() override {
    device_->reset();
    for (auto& [buffer, bytes] : staging_) std::ranges::fill(bytes, std::byte{0});
  }

 private:
  std::unique_ptr<Executor> device_;
  std::map<size_t, std::vector<std::byte>> staging_;
  std::vector<Job> jobs_;
};

// Bit i of `placement` puts stage i on the staged target.
Model open_placed(int placement) {
  const auto make = [](const artifact::Reader& file, const Assignment& assignment, const Options& options) {
    return std::unique_ptr<Executor>(std::make_unique<StagedExecutor>(file, assignment, options));
  };
  ToyOptions toy;
  for (int i = 0; i < 3; ++i) toy.manifest.stages[i].target = (placement >> i & 1) != 0 ? "staged" : "cpu";
  const TemporaryDirectory directory;
  return Model(artifact::Reader(write_toy(directory.file("toy"), toy)), {1},
               {cpu::target(), {"staged", cpu::target().obstacle, make}});
}

// All that can be seen of a run through every kind of call.
std::vector<std::string> transcript_of(Model& model) {
  std::vector<std::string> seen;
  const auto note = [&](const Floats& result) {
    seen.push_back(testing::PrintToString(result));
    for (const char* name : {"warped", "ring"}) seen.push_back(text_of(model.read_buffer(name).bytes()));
  };
  StepData data = made_up_step(model.manifest(), {4, 2}, 1);
  seen.push_back(text_of(run_step(model, data)[0].bytes()));
  data.inputs[1] = data.inputs[0];
  seen.push_back(text_of(run_step(model, data)[0].bytes()));
  toy_warp(model, 20, 1);
  note(toy_policy(model, {1, 2, 3, 4}));
  model.supply_warped(bytes_of("abcd"));
  note(toy_policy(model, {5, 6, 7, 8}));
  model.reset();
  note(toy_policy(model, {1, 1, 1, 1}));
  return seen;
}

TEST(Schedule, EveryPlacementOfStagesGivesTheSameResults) {
  Model on_cpu = open_placed(0);
  const std::vector<std::string> expected = transcript_of(on_cpu);
  for (int placement = 1; placement < 8; ++placement) {
    Model model = open_placed(placement);
    EXPECT_EQ(transcript_of(model), expected) << placement;
  }
}

TEST(Schedule, AStepOnOneTargetIsOneJob) {
  Model model = open_placed(7);
  StagedExecutor::jobs_run = 0;
  run_step(model, made_up_step(model.manifest(), {4, 2}, 0));
  EXPECT_EQ(StagedExecutor::jobs_run, 1);
}

}  // namespace
}  // namespace modelc::runtime
