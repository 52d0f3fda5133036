// Which launches may run band by band. tests/e2e/test_bands.py checks their results.
#include "codegen/cpu/chains.h"

#include "codegen/layers.h"

namespace modelc::codegen::cpu {
namespace {

class CpuChains : public codegen_testing::Layers {
 protected:
  // For each level: whether it reads bands (r), writes them (w), does both (b) or neither.
  std::string roles(ir::Value y) {
    const Fusion fusion = fuse(ending_in(b.reduce(ir::Combine::Max, y, {1})), {.computes_conv_image_once = true});
    schedule = make_schedule(fusion, separate_groups(fusion));
    chains = find_chains(fusion, schedule, isa_named("x86-64-v3"), Precision::Fp32);
    std::string text;
    for (const Level& level : schedule.levels) {
      const auto link = chains.links.find(level.front().back().root);
      const artifact::Bands bands = link == chains.links.end() ? artifact::Bands{} : link->second.bands;
      text += bands.read ? (bands.written ? 'b' : 'r') : (bands.written ? 'w' : '-');
    }
    return text;
  }

  ir::Value widened_block(ir::Value x) { return linear(biased(conv(linear(x, 96), 3, 96)), 16); }

  Schedule schedule;
  Chains chains;
};

TEST_F(CpuChains, LargeResultsAreChainedAndSmallOnesAreNot) {
  EXPECT_EQ(roles(widened_block(widened_block(input({1, 64, 64, 16})))), "wbrwbr-");
  EXPECT_EQ(roles(widened_block(input({1, 32, 32, 16}))), "----");
}

TEST_F(CpuChains, AChainKeepsItsInputToItsEnd) {
  ASSERT_EQ(roles(widened_block(linear(input({1, 64, 64, 16}), 16))), "-wbr-");
  EXPECT_EQ(chains.last_uses.at(schedule.levels[0].front().back().root), 3);
}

TEST_F(CpuChains, AResultThatIsAlsoReadInAnotherWayIsStoredWhole) {
  const ir::Value wide = linear(input({1, 64, 64, 16}), 96);
  EXPECT_EQ(roles(conv(wide, 3, 96)), "wr-");
  EXPECT_EQ(roles(b.map(ir::Fn::Add, {conv(wide, 3, 96), wide})), "---");
  EXPECT_EQ(roles(conv(b.transpose(wide, {0, 2, 1, 3}), 3, 96)), "---");
  EXPECT_EQ(roles(b.map(ir::Fn::Add, {linear(conv(wide, 3, 96), 96), wide})), "-wr-");
}

TEST_F(CpuChains, LinesThatOutgrowTheCacheAreNotChained) {
  EXPECT_EQ(roles(conv(linear(input({1, 16, 1024, 16}), 96), 3, 96)), "---");
}

}  // namespace
}  // namespace modelc::codegen::cpu
