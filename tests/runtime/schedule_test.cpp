// Stages on a GPU, whose memory the host cannot see. Its driver is imitated on the host.
#include <cmath>
#include <cstring>

#include "runtime/cpu/cpu_executor.h"
#include "runtime/gpu/gpu_executor.h"
#include "runtime/gpu/large_copies.h"
#include "runtime/host_session.h"
#include "runtime/toy.h"

namespace modelc::runtime {
namespace {

using namespace modelc::test;

// Bit i of `placement` puts stage i on the imitated GPU.
Model open_placed(int placement) {
  const auto make = [](const artifact::Reader& file, const Assignment& assignment, const Options& /*options*/) {
    return gpu::make_executor(std::make_unique<HostSession>(), file, assignment);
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

TEST(Schedule, OneLaunchAtATimeGivesTheSameResults) {
  Model on_cpu = open_placed(0);
  const std::vector<std::string> expected = transcript_of(on_cpu);
  for (int placement = 0; placement < 8; ++placement) {
    Model model = open_placed(placement);
    Floats sum{};
    const Model::Observation observation(model, [&](size_t stage, size_t launch, Executor& executor) {
      if (stage != 2 || launch != 0) return;
      executor.read_memory(stage, {artifact::Argument::Space::Arena, "", 64}, std::as_writable_bytes(std::span(sum)));
    });
    EXPECT_EQ(transcript_of(model), expected) << placement;
    EXPECT_EQ(sum, (Floats{1, 2, 4, 8})) << placement;
  }
}

TEST(Schedule, AGpuReadsRegisteredFramesInPlace) {
  Model model = open_placed(7);
  const auto pixels = toy_pixels(20);
  const Frame frame{std::as_bytes(std::span(pixels)), packed_layout({4, 2})};
  model.register_memory(frame.pixels);
  HostSession::copies_to_device = 0;
  model.warp({&frame, 1});
  EXPECT_EQ(HostSession::copies_to_device, 0);
  EXPECT_EQ(model.read_buffer("warped").int_at(1), 27);
  model.unregister_memory(frame.pixels.data());
  model.warp({&frame, 1});
  EXPECT_EQ(HostSession::copies_to_device, 1);
}

TEST(Schedule, ArraysOnTheGpuStayThere) {
  Model on_cpu = open_placed(0);
  Model model = open_placed(7);
  std::array<Floats, 2> device{Floats{1, 2, 3, 4}};
  HostSession::device_array = std::as_bytes(std::span(device));
  HostSession::copies_to_device = HostSession::copies_on_device = 0;
  const std::array<std::span<const std::byte>, 2> inputs = {std::as_bytes(std::span(device[0])), {}};
  const std::array<std::span<std::byte>, 1> outputs = {std::as_writable_bytes(std::span(device[1]))};
  model.policy(inputs, outputs);
  EXPECT_EQ(device[1], toy_policy(on_cpu, device[0]));
  EXPECT_EQ(HostSession::copies_to_device, 0);
  EXPECT_EQ(HostSession::copies_on_device, 2);

  device[0][0] = NAN;
  EXPECT_THROW(model.policy(inputs, outputs), NonFiniteOutput);
  Model warps_on_gpu = open_placed(1);
  EXPECT_THAT([&] { warps_on_gpu.policy(inputs, outputs); }, FailsWith("'gain' is on a GPU", "host memory"));
  HostSession::device_array = {};
}

TEST(LargeCopies, MoveEveryByteAcrossTheEdgesOfPieces) {
  HostSession session;
  gpu::LargeCopies copies(session, 2);
  for (const size_t bytes : {size_t{1}, size_t{50'001}, size_t{4} << 20, (size_t{9} << 20) + 5}) {
    std::vector<std::byte> memory(bytes + 1);
    for (size_t i = 0; i < memory.size(); ++i) memory[i] = static_cast<std::byte>((bytes + i) % 251 + 1);
    const std::span<const std::byte> sent = std::span(memory).subspan(1);  // at an odd address
    std::vector<std::byte> received(bytes, std::byte{0xff});
    const gpu::Address address = session.allocate(std::ssize(sent));
    copies.start_to_device(address, sent);
    copies.to_host(received, address);
    EXPECT_EQ(std::memcmp(received.data(), sent.data(), bytes), 0) << bytes;
  }
}

TEST(Schedule, AStepOnOneTargetIsOneJob) {
  Model model = open_placed(7);
  HostSession::replays = 0;
  run_step(model, made_up_step(model.manifest(), {4, 2}, 0));
  EXPECT_EQ(HostSession::replays, 1);
}

}  // namespace
}  // namespace modelc::runtime
