#include "runtime/cpu/band_chain.h"

#include <gmock/gmock.h>

#include <numeric>

#include "artifact/manifest.h"

namespace modelc::runtime::cpu {
namespace {

constexpr int64_t kImages = 3;
constexpr int64_t kLine = 1025;  // numbers, so that lines start off a window's alignment, and windows slide
constexpr int64_t kLineBytes = kLine * sizeof(int32_t);

// Adds up `reach` lines for each line of its result. A band has two tasks, which take alternate lines.
struct Filter {
  int64_t lines_in = 0;
  int64_t lines_out = 0;
  int64_t stride = 1;
  int64_t reach = 1;
  int64_t padding = 0;
  int64_t band_lines = 1;
  std::atomic<int> tasks_run = 0;

  int32_t bands() const { return static_cast<int32_t>(ceil_div(lines_out, band_lines)); }

  void add_lines(const int32_t* in, int32_t* out, int64_t y) const {
    std::fill_n(out, kLine, 0);
    const int64_t top = y * stride - padding;
    for (int64_t line = std::max<int64_t>(top, 0); line < std::min(top + reach, lines_in); ++line) {
      std::transform(out, out + kLine, in + line * kLine, out, std::plus());
    }
  }

  static void kernel(void* const* arguments, int32_t first, int32_t end, void* /*scratch*/) {
    auto& filter = *static_cast<Filter*>(arguments[2]);
    for (int64_t task = first; task < end; ++task, ++filter.tasks_run) {
      const int64_t image = task / 2 / filter.bands();
      const int64_t top = task / 2 % filter.bands() * filter.band_lines;
      for (int64_t y = top + task % 2; y < std::min(top + filter.band_lines, filter.lines_out); y += 2) {
        filter.add_lines(static_cast<int32_t*>(arguments[0]) + image * filter.lines_in * kLine,
                         static_cast<int32_t*>(arguments[1]) + (image * filter.lines_out + y) * kLine, y);
      }
    }
  }
};

class BandChains : public testing::Test {
 protected:
  BandChains() {
    arrays[0].resize(kImages * filters[0].lines_in * kLine);
    std::iota(arrays[0].begin(), arrays[0].end(), 1);
    for (size_t i = 0; i < filters.size(); ++i) {
      Filter& filter = filters.at(i);
      arrays.at(i + 1).resize(kImages * filter.lines_out * kLine);
      const int64_t step = filter.band_lines * kLineBytes;
      artifact::Bands bands{2, filter.bands()};
      if (i > 0) {
        bands.read = {0, filter.lines_in * kLineBytes, filter.stride * step, filter.padding * kLineBytes,
                      filter.stride * step + (filter.reach - filter.stride) * kLineBytes};
      }
      if (i + 1 < filters.size()) bands.written = {1, filter.lines_out * kLineBytes, step, 0, step};
      launches.push_back({.kernel = Filter::kernel,
                          .arguments = {arrays.at(i).data(), arrays.at(i + 1).data(), &filter},
                          .tasks = static_cast<int32_t>(2 * kImages * filter.bands()),
                          .bands = bands,
                          .scratch = scratch.data(),
                          .scratch_stride = artifact::kAlignment});
    }
  }

  // The second has bands that read only padding, and the last skips lines.
  std::array<Filter, 4> filters{
      {{61, 61, 1, 3, 1, 4}, {61, 36, 2, 5, 7, 1}, {36, 36, 1, 1, 0, 7}, {36, 12, 3, 2, 0, 2}}};
  std::array<std::vector<int32_t>, 5> arrays;
  std::array<std::byte, 8 * artifact::kAlignment> scratch{};
  std::vector<BoundLaunch> launches;
};

TEST_F(BandChains, GiveWhatTheLaunchesGiveAndStoreNothingBetween) {
  for (const BoundLaunch& launch : launches) launch.kernel(launch.arguments.data(), 0, launch.tasks, nullptr);
  const std::vector<int32_t> expected = arrays.back();
  for (const int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    BandChain chain(launches, threads);
    for (int run = 0; run < 5; ++run) {
      for (std::vector<int32_t>& array : std::span(arrays).subspan(1)) std::ranges::fill(array, -1);
      chain.run(pool, {});
      ASSERT_EQ(arrays.back(), expected) << threads << " threads";
    }
    for (const std::vector<int32_t>& array : std::span(arrays).subspan(1, 3)) EXPECT_EQ(std::ranges::max(array), -1);
  }
}

TEST_F(BandChains, OneThreadComputesNothingTwiceAndTimesEachLaunch) {
  ThreadPool pool(1);
  std::array<double, 4> seconds{};
  BandChain(launches, 1).run(pool, seconds);
  for (size_t i = 0; i < launches.size(); ++i) EXPECT_LE(filters.at(i).tasks_run, launches[i].tasks);
  EXPECT_THAT(seconds, testing::Each(testing::Gt(0)));
}

TEST_F(BandChains, PayOnlyIfEachThreadHasALargeShare) {
  EXPECT_TRUE(BandChain::pays(launches, 1));
  EXPECT_FALSE(BandChain::pays(launches, 2));
}

}  // namespace
}  // namespace modelc::runtime::cpu
