#include <cmath>
#include <fstream>
#include <memory>

#include "modelc/modelc.h"
#include "runtime/allocation_count.h"
#include "runtime/toy.h"

namespace modelc::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class CApiTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(open({}), MODELC_OK) << modelc_last_error(); }
  void TearDown() override { modelc_close(model); }

  modelc_status open(const ToyOptions& toy) {
    modelc_close(model);
    const modelc_options options{sizeof options, 3};
    return modelc_open(write_toy(path, toy).c_str(), &options, &model);
  }
  modelc_status step() { return modelc_step(model, &frame, 1, inputs.data(), 2, &output, 1); }
  modelc_status policy() { return modelc_policy(model, inputs.data(), 2, &output, 1); }
  Warped warped() {
    Warped images{};
    EXPECT_EQ(modelc_read_warped(model, images.data(), images.size()), MODELC_OK);
    return images;
  }
  static std::string refusal(modelc_status status) {
    return status == MODELC_INVALID_ARGUMENT ? modelc_last_error() : "";
  }

  TemporaryDirectory directory;
  std::string path = directory.file("toy.mdlc");
  modelc_model* model = nullptr;
  std::array<uint8_t, 12> pixels = toy_pixels(10);
  modelc_frame frame{sizeof frame, pixels.data(), pixels.size(), 4, 2, 4, 8, {}};
  Floats gain{1, 1, 1, 1};
  Floats result{};
  std::array<modelc_input, 2> inputs{{{gain.data(), sizeof gain}, {}}};
  modelc_output output{result.data(), sizeof result};
};

TEST_F(CApiTest, DescribesItsPorts) {
  EXPECT_EQ(modelc_frame_count(model), 1U);
  ASSERT_EQ(modelc_input_count(model), 2U);
  ASSERT_EQ(modelc_output_count(model), 1U);
  const modelc_tensor_info& input = *modelc_input_info(model, 0);
  EXPECT_STREQ(input.name, "gain");
  EXPECT_EQ(input.dtype, MODELC_FLOAT32);
  EXPECT_EQ(Shape(input.shape, input.shape + input.rank), (Shape{1, 2, 2}));
  EXPECT_EQ(input.bytes, 16U);
  EXPECT_FALSE(input.optional);
  EXPECT_TRUE(modelc_input_info(model, 1)->optional);
  EXPECT_EQ(modelc_input_info(model, 2), nullptr);
  ASSERT_EQ(modelc_output_info(model, 0)->slice_count, 2U);
  const modelc_slice& lead = modelc_output_info(model, 0)->slices[1];
  EXPECT_EQ(fmt::format("{} {}:{}", lead.name, lead.start, lead.stop), "lead 3:4");
  EXPECT_EQ(modelc_warped_info(model)->dtype, MODELC_UINT8);
  EXPECT_THAT(modelc_describe(model), HasSubstr(R"("model_type":"supercombo")"));
}

TEST_F(CApiTest, KeepsStateUntilAReset) {
  ASSERT_EQ(step(), MODELC_OK);
  EXPECT_EQ(result, (Floats{11, 19, 25, 8}));
  ASSERT_EQ(step(), MODELC_OK);
  EXPECT_EQ(result, (Floats{22, 38, 50, 16}));
  ASSERT_EQ(modelc_reset(model), MODELC_OK);
  ASSERT_EQ(policy(), MODELC_OK);
  EXPECT_EQ(result, (Floats{1, 2, 4, 8}));
}

TEST_F(CApiTest, AnOptionalInputReplacesWhatTheModelFedBack) {
  ASSERT_EQ(policy(), MODELC_OK);
  const Floats carry{100, 100, 100, 100};
  inputs[1] = {carry.data(), sizeof carry};
  ASSERT_EQ(policy(), MODELC_OK);
  EXPECT_EQ(result, (Floats{101, 102, 104, 108}));
}

TEST_F(CApiTest, WarpsApartAndTakesSuppliedImages) {
  ASSERT_EQ(modelc_warp(model, &frame, 1), MODELC_OK);
  EXPECT_EQ(warped(), (Warped{10, 17, 21, 0}));
  const Warped supplied{50, 60, 70, 80};
  ASSERT_EQ(modelc_supply_warped(model, supplied.data(), 4), MODELC_OK);
  ASSERT_EQ(policy(), MODELC_OK);
  EXPECT_EQ(result, (Floats{51, 62, 74, 88}));
  EXPECT_THAT(refusal(modelc_supply_warped(model, supplied.data(), 3)),
              AllOf(HasSubstr("3 bytes"), HasSubstr("takes 4")));
}

TEST_F(CApiTest, TellsALayoutByLength) {
  std::vector<uint8_t> padded(camera_copy_bytes({4, 2}));
  padded[128 + 3] = 7;
  padded[128 * 32 + 3] = 9;
  frame = {sizeof frame, padded.data(), padded.size(), 4, 2, 0, 0, {}};
  ASSERT_EQ(modelc_warp(model, &frame, 1), MODELC_OK);
  EXPECT_EQ(warped(), (Warped{0, 7, 9, 0}));
}

TEST_F(CApiTest, ARefusedStepChangesNothing) {
  const auto refusal_with = [&](auto& argument, auto value) {
    const auto saved = std::exchange(argument, value);
    std::string message = refusal(step());
    argument = saved;
    return message;
  };
  EXPECT_THAT(refusal_with(frame.bytes, 11), AllOf(HasSubstr("'frame'"), HasSubstr("11 bytes"), HasSubstr("needs 12")));
  EXPECT_THAT(refusal_with(frame.width, 3), HasSubstr("odd"));
  EXPECT_THAT(refusal_with(frame.data, nullptr), HasSubstr("NULL"));
  EXPECT_THAT(refusal_with(frame.struct_size, 0), HasSubstr("struct_size"));
  EXPECT_THAT(refusal_with(gain[2], NAN), HasSubstr("'gain' is not finite: element 2"));
  EXPECT_THAT(refusal_with(gain[3], -INFINITY), HasSubstr("'gain' is not finite: element 3"));
  EXPECT_THAT(refusal_with(inputs[0].bytes, 12), AllOf(HasSubstr("12 bytes"), HasSubstr("takes 16")));
  EXPECT_THAT(refusal_with(inputs[0].data, nullptr), HasSubstr("'gain' is missing"));
  EXPECT_THAT(refusal_with(output.bytes, 20), HasSubstr("output 'model' has 20 bytes"));
  EXPECT_THAT(refusal(modelc_step(model, &frame, 1, inputs.data(), 1, &output, 1)), HasSubstr("number of inputs is 1"));
  EXPECT_THAT(refusal(modelc_step(model, nullptr, 1, inputs.data(), 2, &output, 1)), HasSubstr("`frames` is NULL"));
  EXPECT_THAT(refusal(modelc_reset(nullptr)), HasSubstr("`model` is NULL"));
  ASSERT_EQ(policy(), MODELC_OK);
  EXPECT_EQ(result, (Floats{1, 2, 4, 8}));
}

TEST_F(CApiTest, TakesAnyMatrix) {
  std::ranges::fill(frame.matrix, NAN);
  EXPECT_EQ(step(), MODELC_OK);
}

TEST_F(CApiTest, ReportsANonFiniteOutputUntilAReset) {
  gain[3] = 3e38F;
  EXPECT_EQ(policy(), MODELC_NON_FINITE_OUTPUT);
  EXPECT_THAT(modelc_last_error(), HasSubstr("'model' is not finite: element 3"));
  EXPECT_EQ(result, (Floats{1, 2, 4, INFINITY}));
  gain[3] = 1;
  EXPECT_EQ(policy(), MODELC_NON_FINITE_OUTPUT);
  ASSERT_EQ(modelc_reset(model), MODELC_OK);
  EXPECT_EQ(policy(), MODELC_OK);
}

TEST_F(CApiTest, TakesAGrownStructUnlessItsNewFieldsAreSet) {
  struct {
    modelc_frame frame;
    int64_t later;
  } grown{frame, 0};
  grown.frame.struct_size = sizeof grown;
  EXPECT_EQ(modelc_warp(model, &grown.frame, 1), MODELC_OK);
  grown.later = 1;
  EXPECT_THAT(refusal(modelc_warp(model, &grown.frame, 1)), HasSubstr("sets a field"));
}

TEST_F(CApiTest, SaysWhyItCannotOpen) {
  modelc_model* other = model;
  EXPECT_EQ(modelc_open((path + "x").c_str(), nullptr, &other), MODELC_CANNOT_OPEN);
  EXPECT_THAT(modelc_last_error(), HasSubstr("toy.mdlcx: cannot open"));
  EXPECT_EQ(other, nullptr);
  const modelc_options options{sizeof options, -1};
  EXPECT_THAT(refusal(modelc_open(path.c_str(), &options, &other)), HasSubstr("threads"));
}

TEST_F(CApiTest, VerifiesTheStoredSelfTest) {
  EXPECT_EQ(modelc_verify(model), MODELC_FAILED);
  EXPECT_THAT(modelc_last_error(), HasSubstr("no self-test"));

  ToyOptions toy = self_tested_toy();
  ASSERT_EQ(open(toy), MODELC_OK);
  ASSERT_EQ(step(), MODELC_OK);
  EXPECT_EQ(modelc_verify(model), MODELC_OK) << modelc_last_error();
  EXPECT_EQ(warped(), Warped{});

  toy.definitions = "#define BIAS 1";
  ASSERT_EQ(open(toy), MODELC_OK);
  EXPECT_EQ(modelc_verify(model), MODELC_FAILED);
  EXPECT_THAT(modelc_last_error(), HasSubstr("'model' is off by"));
}

TEST_F(CApiTest, NoCallAllocatesFromTheFirstOn) {
  const int64_t before = allocation_count();
  const std::array statuses = {step(),
                               modelc_warp(model, &frame, 1),
                               modelc_read_warped(model, pixels.data(), 4),
                               modelc_supply_warped(model, pixels.data(), 4),
                               policy(),
                               modelc_reset(model)};
  EXPECT_EQ(allocation_count(), before);
  EXPECT_THAT(statuses, testing::Each(MODELC_OK));
}

#ifdef __linux__
TEST_F(CApiTest, AHundredThousandStepsTakeNoMoreMemory) {
  const auto open_alone = [&] {
    const modelc_options options{sizeof options, 1};
    modelc_close(model);
    return modelc_open(path.c_str(), &options, &model);
  };
  const auto mapped_pages = [] {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages;
  };
  ASSERT_EQ(open_alone(), MODELC_OK);  // a worker that is still starting maps memory
  const int64_t pages = mapped_pages();
  const int64_t allocations = allocation_count();
  int failures = 0;
  for (int i = 0; i < 100'000; ++i) failures += step() == MODELC_OK ? 0 : 1;
  EXPECT_EQ(allocation_count(), allocations);
  EXPECT_LE(mapped_pages(), pages);
  EXPECT_EQ(failures, 0);
  EXPECT_EQ(result, (Floats{1'100'000, 1'900'000, 2'500'000, 800'000}));
}
#endif

}  // namespace
}  // namespace modelc::test
