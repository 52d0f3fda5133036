#include <gtest/gtest.h>

#include "artifact/writer.h"
#include "base/temporary_directory.h"
#include "compiler/compiler.h"
#include "runtime/opencl/device.h"
#include "runtime/self_test.h"

namespace modelc::compiler {
namespace {

// Compiles a warp, replaces one of its sections by text that means nothing, and repeats its self-test.
void verify_without(const std::string& section_name) {
  const TemporaryDirectory directory;
  const Options options{.pipeline = {.model_size = ImageSize{24, 16}, .cameras = {{64, 48}}},
                        .target = "opencl",
                        .output = directory.file("warp.mdlc")};
  compile(options);
  const artifact::Reader whole(options.output);
  ASSERT_NE(find_section(whole.manifest(), section_name), nullptr);
  artifact::Writer writer(directory.file("changed.mdlc"));
  for (const artifact::Section& section : whole.manifest().sections) {
    writer.add_section(section.name,
                       section.name == section_name ? std::vector(4096, std::byte{'?'}) : whole.read(section));
  }
  const artifact::Reader changed = writer.seal(whole.manifest());
  runtime::Model model(changed);
  runtime::repeat_self_test(model, changed.read(changed.section("self_test")));
}

class OpenClStage : public ::testing::Test {
  void SetUp() override {
#ifdef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "drivers keep memory until the process ends";
#endif
    if (runtime::opencl::list_devices().empty()) GTEST_SKIP() << "needs an OpenCL device";
  }
};

TEST_F(OpenClStage, RunsFromItsBinaryAlone) { EXPECT_NO_THROW(verify_without("warp.code")); }

TEST_F(OpenClStage, IsBuiltFromSourceIfTheDriverRefusesItsBinary) { EXPECT_NO_THROW(verify_without("warp.binary")); }

}  // namespace
}  // namespace modelc::compiler
