// formats/N holds artifacts of format version N, which every later modelc must run: never make them again.
// Each is a supercombo that echoes its history. expected.npz is what tools/reference.py gave for inputs.npz.
// Those of version 2 have two streams. Version 3 is only for OpenCL and version 4 only for CUDA, so
// test_adreno.py and test_cuda.py in tests/e2e have those.
#include "artifact/header.h"
#include "base/cpu_features.h"
#include "base/helpers.h"
#include "cli/npz_reader.h"
#include "cli/run_command.h"

namespace modelc::cli {
namespace {

class FormatVersion : public testing::TestWithParam<int> {
 protected:
  static std::string stored(std::string_view name) {
    return fmt::format("{}/cli/formats/{}/{}", MODELC_TESTS_DIR, GetParam(), name);
  }
};

TEST_P(FormatVersion, IsReadForEveryArchitecture) {
  for (const char* name : {"x86-64.mdlc", "aarch64.mdlc"}) {
    const artifact::Reader reader(stored(name));
    reader.check_all_sections();
    EXPECT_EQ(reader.format_version(), GetParam());
  }
}

TEST_P(FormatVersion, PassesItsSelfTestAndGivesItsExpectedOutput) {
  const ModelOptions model{stored(host_architecture() + ".mdlc")};
  EXPECT_EQ(modelc_verify(open_model(model).get()), MODELC_OK) << modelc_last_error();

  const TemporaryDirectory directory;
  run_command({model, stored("inputs.npz"), directory.file("out.npz")});
  NpzArray got = NpzReader(directory.file("out.npz")).open("model").value();
  NpzArray expected = NpzReader(stored("expected.npz")).open("model").value();
  ASSERT_EQ(got.type(), expected.type());
  for (int64_t step = 0; step < expected.type().shape[0]; ++step) {
    EXPECT_EQ(test::text_of(got.next_row().bytes()), test::text_of(expected.next_row().bytes())) << "step " << step;
  }
}

INSTANTIATE_TEST_SUITE_P(Every, FormatVersion,
                         testing::Range(1, static_cast<int>(artifact::kStreamsFormatVersion) + 1));

}  // namespace
}  // namespace modelc::cli
