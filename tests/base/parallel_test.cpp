#include "base/parallel.h"

#include "base/helpers.h"

namespace modelc::test {
namespace {

TEST(ParallelFor, CallsEachIndexOnce) {
  for (const int count : {0, 1, 2, 1000}) {
    std::vector<int> calls(count);
    parallel_for(count, [&](int64_t i) { ++calls[i]; });
    EXPECT_EQ(calls, std::vector<int>(count, 1));
  }
}

TEST(ParallelFor, Rethrows) {
  const auto body = [](int64_t i) {
    if (i == 37) fail("index {}", i);
  };
  EXPECT_THAT([&] { parallel_for(100, body); }, FailsWith("index 37"));
}

}  // namespace
}  // namespace modelc::test
