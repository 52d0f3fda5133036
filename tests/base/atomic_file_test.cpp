#include "base/atomic_file.h"

#include <sys/stat.h>

#include "base/helpers.h"

namespace modelc::test {
namespace {

using testing::ElementsAre;

class AtomicFileTest : public testing::Test {
 protected:
  void write_chunked(std::string_view content, int64_t chunk_bytes) {
    AtomicFile file(path);
    file.append(bytes_of(content));
    file.commit_chunked(chunk_bytes);
  }

  TemporaryDirectory directory;
  std::string path = directory.file("out");
};

TEST_F(AtomicFileTest, ReplacesOnlyOnCommit) {
  directory.write("out", "old");
  AtomicFile file(path);
  file.append(bytes_of("nxw"));
  file.write_at(1, bytes_of("e"));
  EXPECT_EQ(text_of(file.reader().map().bytes()), "new");
  EXPECT_EQ(content_of(path), "old");
  file.commit();
  EXPECT_EQ(content_of(path), "new");
  EXPECT_THAT(files_in(directory), ElementsAre("out"));
}

TEST_F(AtomicFileTest, AFullDiskLeavesTheOldFileAndNothingElse) {
  directory.write("out", "old");
  {
    const FileSizeLimit limit(1000);
    EXPECT_THAT([&] { write_file(path, bytes_of(varied_text(2000))); }, FailsWith(path, "cannot write"));
  }
  EXPECT_EQ(content_of(path), "old");
  EXPECT_THAT(files_in(directory), ElementsAre("out"));
}

TEST_F(AtomicFileTest, ADiskThatFillsWhileChunkingLeavesTheOldChunks) {
  write_chunked("old content", 6);
  {
    AtomicFile file(path);
    file.append(bytes_of(varied_text(4000)));
    const FileSizeLimit limit(1000);
    EXPECT_THAT([&] { file.commit_chunked(2000); }, FailsWith(path, "cannot write"));
  }
  EXPECT_EQ(content_of(path), "old content");
  EXPECT_THAT(files_in(directory), ElementsAre("out.chunk01of02", "out.chunk02of02", "out.chunkmanifest"));
}

TEST_F(AtomicFileTest, AKillLeavesTheOldFile) {
  directory.write("out", "old");
  const auto write_and_die = [&] {
    AtomicFile file(path);
    file.append(bytes_of("new"));
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(write_and_die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(content_of(path), "old");
}

TEST_F(AtomicFileTest, EachFormReplacesTheOtherAndSparesItsNeighbours) {
  directory.write("out", "whole");
  directory.write("out.chunk00", "early");
  directory.write("out.chunknotes", "kept");
  write_chunked("0123456789", 4);
  EXPECT_EQ(content_of(path), "0123456789");
  EXPECT_EQ(content_of(path + ".chunk03of03"), "89");
  write_chunked("abcdefgh", 4);
  EXPECT_EQ(content_of(path), "abcdefgh");
  EXPECT_THAT(files_in(directory),
              ElementsAre("out.chunk01of02", "out.chunk02of02", "out.chunkmanifest", "out.chunknotes"));
  write_file(path, bytes_of("whole again"));
  EXPECT_EQ(content_of(path), "whole again");
  EXPECT_THAT(files_in(directory), ElementsAre("out", "out.chunknotes"));
}

TEST_F(AtomicFileTest, WritesThroughALinkAndKeepsTheMode) {
  const std::string target = directory.write("target", "old");
  std::filesystem::permissions(target, std::filesystem::perms(0640));
  std::filesystem::create_symlink(target, path);
  write_file(path, bytes_of("new"));
  EXPECT_TRUE(std::filesystem::is_symlink(path));
  EXPECT_EQ(content_of(target), "new");
  EXPECT_EQ(std::filesystem::status(target).permissions(), std::filesystem::perms(0640));
}

TEST_F(AtomicFileTest, FailsAtOnceWhereItCannotWrite) {
  EXPECT_THAT([&] { AtomicFile(directory.file("no/such")).size(); }, FailsWith("no/such", "No such file"));
  EXPECT_THAT([&] { AtomicFile(directory.path()).size(); }, FailsWith("is a directory"));
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT([&] { AtomicFile(path).size(); }, FailsWith("not a regular file"));
}

}  // namespace
}  // namespace modelc::test
