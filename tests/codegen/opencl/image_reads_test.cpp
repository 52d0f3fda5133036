#include "codegen/opencl/image_reads.h"

#include <gtest/gtest.h>

namespace modelc::codegen::opencl {
namespace {

TEST(ImageReads, AreGatedInEitherSideOfABranchAndNotAfterIt) {
  const artifact::ImageReads reads = count_image_reads(R"(if (tile >= 4) return;
a = read_texel(in0, 0, 0) + read_texel(in0, 1, 0);
if (x < 3) {
  for (idx i = 0; i < 2; ++i) {
    b = read_texel(in1, i, 0);
  }
} else {
  b = read_texel_lane(in2, 0, 0, 1);
}
c = read_texel(in0, 2, 0);)");
  EXPECT_EQ(reads.all, 5);
  EXPECT_EQ(reads.gated, 2);
}

TEST(ImageReads, AreGatedFromAContinueToTheEndOfItsLoop) {
  const artifact::ImageReads reads = count_image_reads(R"(for (idx i = 0; i < 2; ++i) {
  a = read_texel(in0, i, 0);
  if (m > 8) continue;
  b = read_texel(in1, i, 0);
}
c = read_texel(in0, 2, 0);
)");
  EXPECT_EQ(reads.all, 3);
  EXPECT_EQ(reads.gated, 1);
}

}  // namespace
}  // namespace modelc::codegen::opencl
