#include "base/cpu_features.h"

#include "base/helpers.h"

namespace modelc::test {
namespace {

class CgroupTest : public testing::Test {
 protected:
  void write(const std::string& name, std::string_view content) {
    std::filesystem::create_directories(std::filesystem::path(root.file(name)).parent_path());
    root.write(name, content);
  }
  std::optional<int> limit(std::string_view membership) {
    return cgroup_core_limit(root.write("membership", membership), root.path());
  }

  TemporaryDirectory root;
};

TEST_F(CgroupTest, TakesTheTightestAncestorAndRoundsUp) {
  write("cpu.max", "max 100000\n");
  write("a/cpu.max", "250000 100000\n");
  write("a/b/cpu.max", "800000 100000\n");
  EXPECT_EQ(limit("0::/a/b\n"), 3);
  EXPECT_EQ(limit("0::/\n"), std::nullopt);
}

TEST_F(CgroupTest, FindsAContainersOwnGroupAtTheRoot) {
  write("cpu.max", "50000 100000\n");
  EXPECT_EQ(limit("0::/\n"), 1);
  EXPECT_EQ(limit("0::/not/mounted/here\n"), 1);
}

TEST_F(CgroupTest, ReadsVersion1) {
  write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("cpu,cpuacct/a/cpu.cfs_quota_us", "200000\n");
  write("cpu,cpuacct/a/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(limit("5:cpuset:/\n4:cpu,cpuacct:/a\n"), 2);
  EXPECT_EQ(limit("5:cpuset:/a\n4:cpu,cpuacct:/\n"), std::nullopt);
}

#ifdef __linux__
TEST(AvailableCores, FollowsTheAffinityMask) {
  cpu_set_t saved;
  ASSERT_EQ(sched_getaffinity(0, sizeof saved, &saved), 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(available_cores(), 1);
  sched_setaffinity(0, sizeof saved, &saved);
}
#endif

}  // namespace
}  // namespace modelc::test
