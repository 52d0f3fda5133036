#include <algorithm>

#include "pipeline/echo_networks.h"

namespace modelc::pipeline {
namespace {

using namespace graph_testing;
using ::testing::ElementsAre;

Tensor filled(const TensorType& type, double value) {
  return tensor_of(type.dtype, type.shape, std::vector<double>(type.elements(), value));
}

// Drives a program with the evaluator. At step t, counted from 1, the road image is t, the wide one 100 + t, the hidden
// state 1000 + t, and desire is t in column t % 8.
class EchoDrive {
 public:
  EchoDrive(Networks networks, const Options& options)
      : networks_(std::move(networks)), program_(make_program(networks_, options)) {}

  void warp(int t) {
    for (size_t camera = 0; camera < 2; ++camera) {
      const artifact::FramePort& port = program_.interface.frames[camera];
      buffers_[port.pixels_buffer] = filled({DType::U8, {6}}, t + (camera == 0 ? 0 : 100));
      buffers_[port.layout_buffer] = tensor_of(DType::I32, {4}, {2, 2, 2, 4});
    }
    run(artifact::Phase::Warp);
    run(artifact::Phase::AfterWarp);
  }

  void policy(int t) {
    std::vector<double> desire(8, 0);
    desire[t % 8] = t;
    give("desire", floats({8}, desire));
    give("seed", filled({DType::F32, {1, kEchoFeatureWidth}}, 1000 + t));
    run(artifact::Phase::Policy);
  }

  void give(const std::string& port, const Tensor& value) {
    buffers_[std::ranges::find(program_.interface.inputs, port, &artifact::Port::name)->buffer] = value;
  }

  std::vector<double> fed(const std::string& input) const {
    for (const auto& [role, network] : networks_) {
      const auto slice = std::ranges::find(network.output_slices, input, &artifact::OutputSlice::name);
      if (slice == network.output_slices.end()) continue;
      const auto port = std::ranges::find(program_.interface.outputs, name_of(role), &artifact::Port::name);
      const std::vector<double> output = values_of(buffers_.at(port->buffer));
      return {output.begin() + slice->start, output.begin() + slice->stop};
    }
    return {};
  }

 private:
  void run(artifact::Phase phase) {
    for (const Stage& stage : program_.stages) {
      if (stage.phase == phase) ir::evaluate(stage.graph, buffers_);
    }
  }

  Networks networks_;
  Program program_;
  ir::Buffers buffers_;
};

// Rows of `width` that hold base + step, or zero for a step before the first.
std::vector<double> rows_at(const std::vector<int>& steps, int base, int64_t width) {
  std::vector<double> values;
  for (const int step : steps) values.insert(values.end(), width, step >= 1 ? base + step : 0);
  return values;
}

std::vector<double> desire_at(int t, int skip) {
  std::vector<double> groups(24, 0);
  for (int step = std::max(1, t - 3 * skip + 1); step <= t; ++step)
    groups[(2 - (t - step) / skip) * 8 + step % 8] = step;
  return groups;
}

using HistoryCase = std::tuple<bool, int, bool, Shape>;
class HistoryTest : public ::testing::TestWithParam<HistoryCase> {};

TEST_P(HistoryTest, FeedsTheSpecifiedSteps) {
  const auto& [is_split, s, on_warp, features] = GetParam();
  EchoDrive drive(is_split ? echo_split(policy_inputs(features)) : echo_supercombo(policy_inputs(features)),
                  {.frame_skip = s, .images_advance_on_warp = on_warp});
  for (int t = 1; t <= 30; ++t) {
    SCOPED_TRACE(t);
    drive.warp(t);
    drive.policy(t);
    const int newest = is_split ? t : t - s;
    ASSERT_EQ(drive.fed("img"), rows_at({t - s, t}, 0, 12));
    ASSERT_EQ(drive.fed("big_img"), rows_at({t - s, t}, 100, 12));
    ASSERT_EQ(drive.fed("desire_pulse"), desire_at(t, s));
    ASSERT_EQ(drive.fed("features_buffer"), rows_at({newest - 2 * s, newest - s, newest}, 1000, kEchoFeatureWidth));
  }
}

INSTANTIATE_TEST_SUITE_P(EveryLayout, HistoryTest,
                         ::testing::Combine(::testing::Bool(), ::testing::Values(1, 2, 4), ::testing::Bool(),
                                            ::testing::Values(Shape{1, 3, 6}, Shape{1, 3, 2, 3})));

TEST(History, HoldsAnyNumberOfImages) {
  for (const std::vector<int>& steps : {std::vector{9}, std::vector{5, 7, 9}}) {
    EchoDrive drive(echo_split(policy_inputs(), std::ssize(steps)), {.frame_skip = 2});
    for (int t = 1; t <= 9; ++t) {
      drive.warp(t);
      drive.policy(t);
    }
    EXPECT_EQ(drive.fed("img"), rows_at(steps, 0, 12));
  }
}

TEST(History, AWarpAloneAdvancesTheImagesOnlyInWarpMode) {
  for (const bool on_warp : {false, true}) {
    EchoDrive drive(echo_split(), {.frame_skip = 1, .images_advance_on_warp = on_warp});
    drive.warp(1);
    drive.policy(1);
    drive.warp(2);
    drive.warp(3);
    drive.policy(3);
    EXPECT_EQ(drive.fed("img"), rows_at({on_warp ? 2 : 1, 3}, 0, 12));
    EXPECT_EQ(drive.fed("features_buffer"), rows_at({0, 1, 3}, 1000, kEchoFeatureWidth));
  }
}

TEST(History, PrevFeatReplacesTheLastStepsHiddenState) {
  EchoDrive drive(echo_supercombo(), {.frame_skip = 1});
  for (int t = 1; t <= 4; ++t) {
    if (t == 3) drive.give("prev_feat", filled({DType::F32, {1, kEchoFeatureWidth}}, 1077));
    drive.warp(t);
    drive.policy(t);
  }
  EXPECT_EQ(drive.fed("features_buffer"), rows_at({1, 77, 3}, 1000, kEchoFeatureWidth));
}

TEST(History, OtherInputsPassUnchanged) {
  EchoDrive drive(echo_split(), {});
  drive.give("traffic_convention", floats({1, 2}, {0.25, -3}));
  drive.policy(1);
  EXPECT_THAT(drive.fed("traffic_convention"), ElementsAre(0.25, -3));
}

}  // namespace
}  // namespace modelc::pipeline
