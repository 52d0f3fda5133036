#include "runtime/opencl/device.h"

#include "base/helpers.h"

namespace modelc::runtime::opencl {
namespace {

Device adreno() {
  return {.name = "QUALCOMM Adreno(TM) 630",
          .platform = "Snapdragon",
          .version = "OpenCL 2.0",
          .extensions = "cl_khr_fp16 cl_khr_fp64_not",
          .threads = 256,
          .image = {16384, 16384}};
}

TEST(OpenClDevice, IsFoundByNumberOrByPartOfAName) {
  const std::vector<Device> devices{{.name = "GPU 1", .platform = "Maker"}, adreno()};
  for (const char* wanted : {"", "0", "gpu", "MAKER"}) EXPECT_EQ(find_device(devices, wanted).name, "GPU 1") << wanted;
  for (const char* wanted : {"1", "adreno", "630"})
    EXPECT_EQ(find_device(devices, wanted).name, adreno().name) << wanted;
  EXPECT_THAT([&] { find_device(devices, "2"); }, test::FailsWith("'2'; this machine has 0: GPU 1, 1: QUALCOMM"));
}

TEST(OpenClDevice, NamesWhatItLacksForAStage) {
  const auto obstacle = [](const Device& device, const artifact::Stage& stage) {
    return obstacle_on(device, stage).value_or("none");
  };
  using ::testing::HasSubstr;
  const artifact::Stage widest{.features = {"cl_khr_fp16"}, .images = {{DType::F16, {16384, 2}}}};
  EXPECT_EQ(obstacle(adreno(), widest), "none");
  EXPECT_THAT(obstacle(adreno(), {.features = {"cl_khr_fp64"}}), HasSubstr("lacks 'cl_khr_fp64'"));
  EXPECT_THAT(obstacle(adreno(), {.images = {{DType::F16, {2, 16385}}}}), HasSubstr("2x16385 is needed"));
  EXPECT_THAT(obstacle({.extensions = "cl_khr_fp16"}, widest), HasSubstr("has no images"));
  EXPECT_THAT(obstacle({.version = "OpenCL 1.1 Mesa"}, {}), HasSubstr("1.2 is needed"));
}

}  // namespace
}  // namespace modelc::runtime::opencl
