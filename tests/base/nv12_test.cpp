#include "base/nv12.h"

#include "base/helpers.h"

namespace modelc::test {
namespace {

TEST(Nv12, MatchesBothCommaCameras) {
  EXPECT_EQ(camera_layout({1928, 1208}), (Nv12Layout{1928, 1208, 2048, 2490368}));
  EXPECT_EQ(camera_copy_bytes({1928, 1208}), 3735552);
  EXPECT_EQ(camera_buffer_bytes({1928, 1208}), 4804608);
  EXPECT_EQ(camera_layout({1344, 760}), (Nv12Layout{1344, 760, 1408, 1081344}));
  EXPECT_EQ(camera_copy_bytes({1344, 760}), 1622016);
  EXPECT_EQ(camera_buffer_bytes({1344, 760}), 2428928);
}

TEST(Nv12, TellsTheLayoutByLength) {
  constexpr ImageSize kSize{1344, 760};
  EXPECT_EQ(layout_by_length(kSize, 1532160), (Nv12Layout{1344, 760, 1344, 1021440}));
  EXPECT_EQ(layout_by_length(kSize, 1622016), camera_layout(kSize));
  EXPECT_EQ(layout_by_length(kSize, 2428928), camera_layout(kSize));
  EXPECT_THAT([&] { layout_by_length(kSize, 1532159); }, FailsWith("1532159", "1532160", "1622016", "2428928"));
}

TEST(Nv12, NeedsEveryPixelAndNoMore) {
  EXPECT_NO_THROW(check_frame({4, 4, 8, 32}, 44));
  EXPECT_THAT([] { check_frame({4, 4, 8, 32}, 43); }, FailsWith("has 43 bytes", "needs 44"));
}

TEST(Nv12, RefusesImpossibleLayouts) {
  const auto checking = [](Nv12Layout layout) { return [=] { check_frame(layout, int64_t{1} << 40); }; };
  EXPECT_THAT(checking({3, 4, 8, 32}), FailsWith("3x4", "odd"));
  EXPECT_THAT(checking({4, 5, 8, 64}), FailsWith("4x5", "odd"));
  EXPECT_THAT(checking({0, 4, 8, 32}), FailsWith("from 2 to"));
  EXPECT_THAT(checking({4, -4, 8, 32}), FailsWith("from 2 to"));
  EXPECT_THAT(checking({4, 4, 2, 32}), FailsWith("stride"));
  EXPECT_THAT(checking({4, 4, 8, 27}), FailsWith("inside the luma"));
  EXPECT_THAT(checking({4, 4, 8, 2147483647}), FailsWith("2 GiB"));
}

TEST(Nv12, ParsesSizes) {
  EXPECT_EQ(parse_image_size("1928x1208"), (ImageSize{1928, 1208}));
  EXPECT_EQ(parse_image_size("1928X1208"), (ImageSize{1928, 1208}));
  for (const char* text : {"", "1928", "x", "1928x", "0x2", "-2x2", "2x2x2", "2.0x2", "99999999999x2"}) {
    EXPECT_THAT([&] { parse_image_size(text); }, FailsWith("expected a size like")) << text;
  }
}

}  // namespace
}  // namespace modelc::test
