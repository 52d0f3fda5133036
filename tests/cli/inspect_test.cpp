#include "cli/inspect.h"

#include "runtime/toy.h"

namespace modelc::cli {
namespace {

using namespace modelc::test;

TEST(Inspect, RunsNoCodeAndSaysWhatIsInTheWay) {
  const TemporaryDirectory directory;
  ToyOptions toy{.definitions = "#define BIAS 0\n#define ABORT_ON_LOAD"};
  const std::string path = write_toy(directory.file("toy"), toy);
  EXPECT_THAT(inspect(path, true), testing::HasSubstr(R"("output_slices":{"plan":[0,3],"lead":[3,4]})"));
  EXPECT_THAT(inspect(path, false), testing::ContainsRegex("runs here +yes"));
  toy.manifest.stages[0].features = {"avx9000"};
  EXPECT_THAT(inspect(write_toy(path, toy), false), testing::ContainsRegex("runs here +no: .*avx9000"));
}

TEST(Inspect, RefusesDamagedWeights) {
  const TemporaryDirectory directory;
  const std::string path = write_toy(directory.file("toy"));
  std::string content = content_of(path);
  content[artifact::Reader(path).section("weights").offset] ^= 1;
  EXPECT_THAT([&] { inspect(directory.write("bad", content), true); }, FailsWith("bad", "damaged", "'weights'"));
}

}  // namespace
}  // namespace modelc::cli
