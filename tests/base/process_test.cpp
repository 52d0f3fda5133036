#include "base/process.h"

#include "base/helpers.h"
#include "base/parallel.h"

namespace modelc::test {
namespace {

TEST(Process, GivesTheStatusAndBothStreams) {
  const ProcessResult result = run_process({"sh", "-c", "echo out; echo err >&2; exit 3"});
  EXPECT_EQ(result.status, 3);
  EXPECT_EQ(result.output, "out\nerr\n");
  EXPECT_EQ(run_process({"sh", "-c", "kill -9 $$"}).status, 137);
}

TEST(Process, PassesArgumentsAsTheyAreFromAnyThread) {
  parallel_for(8, [](int64_t i) {
    const std::string text = fmt::format("$HOME; 'a b' * {}", i);
    EXPECT_EQ(run_process({"printf", "%s", text}).output, text);
  });
}

TEST(Process, TakesMoreOutputThanAPipeHolds) {
  const TemporaryDirectory directory;
  EXPECT_EQ(run_process({"cat", directory.write("long", varied_text(300000))}).output.size(), 300000U);
}

TEST(Process, NamesAMissingProgram) {
  EXPECT_THAT([] { run_process({"no-such-program"}); }, FailsWith("no-such-program", "cannot run"));
}

TEST(Process, FindsOnlyExecutableFiles) {
  const TemporaryDirectory directory;
  EXPECT_THAT(find_program("sh"), testing::Optional(testing::EndsWith("/sh")));
  EXPECT_FALSE(find_program("no-such-program"));
  EXPECT_FALSE(find_program(directory.path()));
  EXPECT_FALSE(find_program(directory.write("plain", "")));
}

TEST(TemporaryDirectory, GoesWithItsContent) {
  std::string path;
  {
    const TemporaryDirectory directory;
    path = directory.path();
    EXPECT_EQ(content_of(directory.write("file", "text")), "text");
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

}  // namespace
}  // namespace modelc::test
