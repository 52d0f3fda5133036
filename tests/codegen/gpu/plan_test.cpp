// What is planned for each GPU. tests/e2e/test_gpu_kernels.py checks the results.
#include "codegen/gpu/plan.h"

#include "codegen/amd/machines.h"
#include "codegen/cuda/machines.h"
#include "codegen/gpu/placement.h"
#include "codegen/gpu/program.h"
#include "codegen/layers.h"
#include "passes/split_products.h"

namespace modelc::codegen::gpu {
namespace {

using testing::ElementsAre;

Machine sm(int number) { return cuda::machine_of({number}); }

class GpuPlan : public codegen_testing::Layers {
 protected:
  Plan plan(ir::Value y, const Machine& machine, Precision precision = Precision::Fp16) {
    return plan_stage(ending_in(y), machine, precision, tuning);
  }

  KernelPlan last(ir::Value y, const Machine& machine) { return plan(y, machine).levels.back().back(); }
  ProductTiling product(ir::Value y, const Machine& machine) {
    return std::get<ProductTiling>(last(y, machine).tiling);
  }

  std::vector<std::string> patterns(ir::Value y, const Machine& machine, Precision precision = Precision::Fp16) {
    std::vector<std::string> names;
    for (const std::vector<KernelPlan>& level : plan(y, machine, precision).levels) {
      for (const KernelPlan& kernel : level) {
        names.push_back(kernel.summary().pattern + (kernel.summary().arithmetic.folds_norm ? " with norm" : ""));
      }
    }
    return names;
  }

  Tuning tuning;
};

TEST_F(GpuPlan, OnlyLargeProductsOfHalvesOnHopperUseWgmma) {
  const ir::Value large = linear(input({128, 1024}), 4096);
  EXPECT_TRUE(product(large, sm(90)).uses_wave_groups);
  EXPECT_FALSE(product(large, sm(89)).uses_wave_groups);
  EXPECT_FALSE(std::get<ProductTiling>(plan(large, sm(90), Precision::Fp32).levels[0][0].tiling).uses_wave_groups);
  EXPECT_FALSE(product(linear(input({128, 64}), 64), sm(90)).uses_wave_groups);
}

TEST_F(GpuPlan, WeightsComeEarlyAndOnHopperInBulk) {
  const ir::Value small = linear(input({16, 64}), 64);
  EXPECT_THAT(last(small, sm(90)).summary().tiling, testing::EndsWith("one bulk copy"));
  EXPECT_EQ(product(small, sm(87)).right_copies, RightCopies::ByThreads);
  EXPECT_EQ(product(small, amd::machine_of(amd::architecture_named("gfx1200"))).right_copies, RightCopies::WithRows);
  EXPECT_EQ(product(linear(input({1, 8192}), 4096), sm(90)).right_copies, RightCopies::BulkChunks);
  EXPECT_EQ(product(b.matmul(input({16, 64}), input({64, 64})), sm(90)).right_copies, RightCopies::WithRows);
}

// A block gives each SIMD of its multiprocessor two waves.
TEST_F(GpuPlan, TheBigModelsProductsFillAnRx9060) {
  const Machine radeon = amd::machine_of(amd::architecture_named("gfx1200"));
  const ir::Value wide = linear(norm(linear(input({128, 8}), 1024)), 4096);
  for (const ir::Value y : {wide, linear(wide, 1024), linear(input({128, 1024}), 1024)}) {
    EXPECT_GE(last(y, radeon).footprint.blocks, radeon.multiprocessors);
    EXPECT_EQ(product(y, radeon).stages, 2);
  }
  EXPECT_THAT(patterns(wide, radeon), ElementsAre("product", "product with norm"));
}

TEST_F(GpuPlan, ASmallProductLeavesRoomForTwoBlocksOfAHugeNeighbour) {
  const Machine hopper = sm(90);
  const ir::Value huge = b.softmax(linear(input({1 << 19, 64}), 64));
  const ir::Value small = b.softmax(linear(input({64, 512}), 512));
  const Plan both = plan(b.concat({huge, b.reshape(small, {512, 64})}, 0), hopper);
  ASSERT_EQ(both.levels[0].size(), 2U);
  for (const KernelPlan& kernel : both.levels[0]) EXPECT_LE(kernel.footprint.shared_bytes, hopper.paired_shared_bytes);
}

TEST_F(GpuPlan, AnEntryKnowsThatItUsesWgmma) {
  CompiledStage compiled;
  const ir::Graph& layers = ending_in(b.softmax(linear(input({128, 1024}), 4096)));
  const Program program = generate_stage(layers, sm(90), Precision::Fp16, tuning, compiled);
  ASSERT_EQ(program.entries.size(), 2U);
  EXPECT_TRUE(program.entries[0].uses_wave_groups);
  EXPECT_FALSE(program.entries[1].uses_wave_groups);
}

TEST_F(GpuPlan, AttentionIsOneGroupWhileItsScoresFitInABlock) {
  EXPECT_THAT(patterns(attention(37, 50), sm(87)), ElementsAre("running attention"));
  EXPECT_THAT(patterns(attention(37, 50), sm(72)), ElementsAre("attention"));
  EXPECT_THAT(patterns(attention(37, 50), sm(87), Precision::Fp32), ElementsAre("attention"));
  EXPECT_THAT(patterns(attention(37, 400), sm(87)), ElementsAre("attention"));
  EXPECT_THAT(patterns(attention(37, 2000), sm(87)), ElementsAre("product", "rows", "product"));
}

TEST_F(GpuPlan, ThreeKernelsInARowAreNotAttentionUnlessTheyMatchIt) {
  const ir::Value scores = b.matmul(input({4, 37, 64}), input({4, 64, 48}));
  EXPECT_THAT(patterns(b.matmul(b.layer_norm(scores, 1e-5F), input({4, 48, 64})), sm(87)),
              ElementsAre("product", "rows", "product"));
}

TEST_F(GpuPlan, ANormFoldsIntoAProductOfFewRowsOnAUnitThatFindsMoments) {
  const ir::Value y = linear(norm(linear(input({9, 8}), 256)), 96);
  EXPECT_THAT(patterns(y, sm(87)), ElementsAre("product", "product with norm"));
  EXPECT_THAT(patterns(y, sm(72)), ElementsAre("product", "rows", "product"));
  EXPECT_THAT(patterns(y, sm(87), Precision::Fp32), ElementsAre("product", "rows", "product"));
}

TEST_F(GpuPlan, ANormOfManyRowsFoldsOnlyIntoWgmma) {
  const ir::Value y = linear(norm(linear(input({128, 8}), 1024)), 1024);
  EXPECT_THAT(patterns(y, sm(90)), ElementsAre("product", "product with norm"));
  EXPECT_THAT(patterns(y, sm(89)), ElementsAre("product", "rows", "product"));
}

TEST_F(GpuPlan, AProductOfManyStreamsHasAWideTileAndLeavesItsNormApart) {
  const ir::Value y = linear(norm(linear(input({2048, 8}), 1024)), 4096);
  EXPECT_THAT(patterns(y, sm(90)), ElementsAre("product", "rows", "product"));
  EXPECT_TRUE(product(y, sm(90)).is_wide());
  CompiledStage compiled;
  const Program program = generate_stage(ending_in(y), sm(90), Precision::Fp16, tuning, compiled);
  EXPECT_EQ(program.entries.back().resident_blocks, 1);
  EXPECT_EQ(program.entries.front().resident_blocks, 2);
  EXPECT_FALSE(product(linear(input({128, 1024}), 4096), sm(90)).is_wide());
}

TEST_F(GpuPlan, OnlyRowsThatLieInMemoryAsHalvesPassThroughARing) {
  const auto after_a_layer = [&](int64_t depth) { return linear(norm(linear(input({8192, 8}), depth)), 2048); };
  const KernelPlan paired = last(after_a_layer(512), sm(90));
  EXPECT_EQ(paired.summary().tiling, "128x256 ring in pairs, 8 chunks of 64 terms in 4 stages");
  EXPECT_LE(paired.footprint.blocks, sm(90).multiprocessors);
  EXPECT_FALSE(product(after_a_layer(516), sm(90)).ring) << "its rows are not aligned";
  EXPECT_FALSE(product(after_a_layer(512), sm(100)).ring);
  EXPECT_FALSE(product(linear(input({8192, 512}), 2048), sm(90)).ring);
}

TEST_F(GpuPlan, TemporariesAndWeightsStartOnALineOfTheCache) {
  CompiledStage compiled;
  const ir::Value y = linear(b.softmax(linear(b.softmax(input({3, 5})), 7)), 9);
  generate_stage(ending_in(y), sm(90), Precision::Fp32, tuning, compiled);
  std::set<int64_t> offsets;
  for (const artifact::Launch& launch : compiled.stage.launches) {
    for (const artifact::Argument& argument : launch.arguments) offsets.insert(argument.offset);
  }
  EXPECT_GT(offsets.size(), 2U);
  for (const int64_t offset : offsets) EXPECT_EQ(offset % kCacheLineBytes, 0);
}

TEST_F(GpuPlan, ProductsOfHalvesFormAChainWhileTheirWeightsFitInABlock) {
  const auto two_layers = [&](int64_t width) {
    return linear(linear(b.softmax(input({512, width})), 2 * width), width);
  };
  EXPECT_THAT(patterns(two_layers(64), sm(87)), ElementsAre("rows", "product chain"));
  EXPECT_THAT(patterns(two_layers(64), sm(87), Precision::Fp32), ElementsAre("rows", "product", "product"));
  EXPECT_THAT(patterns(two_layers(512), sm(87)), ElementsAre("rows", "product", "product"));
}

TEST_F(GpuPlan, OnlyACheapDepthwiseConvolutionJoinsTheNext) {
  const ir::Value image = input({1, 16, 16, 32});
  EXPECT_EQ(last(conv(conv(image, 3, 32), 7, 32), sm(87)).group.size(), 2U);
  EXPECT_THAT(patterns(conv(conv(image, 7, 32), 3, 32), sm(87)), ElementsAre("depthwise", "depthwise"));
}

TEST_F(GpuPlan, AWideningProductJoinsADepthwiseConvolutionWhileAllBlocksRunAtOnce) {
  const auto block = [&](int64_t side, int64_t narrow, int64_t wide) {
    return conv(b.reshape(linear(b.softmax(input({side * side, narrow})), wide), {1, side, side, wide}), 3, wide);
  };
  EXPECT_THAT(patterns(block(24, 32, 128), sm(90)), ElementsAre("rows", "expansion"));
  EXPECT_THAT(patterns(block(24, 128, 32), sm(90)), ElementsAre("rows", "product", "depthwise"));
  EXPECT_THAT(patterns(block(400, 32, 128), sm(90)), ElementsAre("rows", "product", "depthwise"));
  EXPECT_THAT(patterns(block(24, 32, 128), sm(90), Precision::Fp32), ElementsAre("rows", "product", "depthwise"));
}

TEST_F(GpuPlan, AnExpansionWithAWideHaloPaysOnlyWhereLaunchesDoNotOverlap) {
  const ir::Value y = conv(b.reshape(linear(b.softmax(input({24 * 24, 32})), 128), {1, 24, 24, 128}), 5, 128);
  EXPECT_THAT(patterns(y, sm(89)), ElementsAre("rows", "expansion"));
  EXPECT_THAT(patterns(y, sm(90)), ElementsAre("rows", "product", "depthwise"));
}

TEST_F(GpuPlan, SiblingsTogetherHaveNoMoreBlocksThanHopperHasMultiprocessors) {
  const ir::Value x = b.softmax(input({1, 1024}));
  const Plan heads =
      plan(b.concat({b.softmax(linear(x, 512)), b.softmax(linear(x, 512)), b.softmax(linear(x, 512))}, 1), sm(90));
  int64_t blocks = 0;
  for (const KernelPlan& kernel : heads.levels[1]) blocks += kernel.footprint.blocks;
  EXPECT_THAT(blocks, testing::AllOf(testing::Gt(sm(90).multiprocessors / 2), testing::Le(sm(90).multiprocessors)));
}

TEST_F(GpuPlan, ManyLightBlocksGetALaunchOfTheirOwnWhereLaunchesOverlap) {
  const auto beside_a_product = [&](int64_t rows) {
    return b.concat({norm(b.softmax(input({rows, 512}))), norm(linear(input({16, 512}), 512))}, 0);
  };
  EXPECT_EQ(plan(beside_a_product(512), sm(90)).levels[0].size(), 2U);
  EXPECT_EQ(plan(beside_a_product(8192), sm(90)).levels[0].size(), 1U);
  EXPECT_EQ(plan(beside_a_product(8192), sm(89)).levels[0].size(), 2U);
}

TEST(GpuPlacement, ShortLaunchesTakeTurnsAtSharedMemoryAndRegisters) {
  const Footprint small{128, 20'000};
  const Footprint sole{128, 190'000};
  const Footprint many{400, 20'000};
  const Footprint clusters{128, 20'000, 8};
  using enum Claim;
  EXPECT_THAT(choose_claims(sm(90), std::array{small, small, small, many, small, sole, small, clusters}),
              ElementsAre(SharedMemory, Registers, SharedMemory, None, Registers, SharedMemory, Registers, None));
  EXPECT_THAT(choose_claims(sm(89), std::array{Footprint{8, 20'000}}), ElementsAre(None));
}

TEST_F(GpuPlan, ADeepProductIsSplitOverAClusterOnlyWhereThereAreClusters) {
  const ir::Value y = linear(input({32, 16384}), 32);
  EXPECT_GT(last(y, sm(90)).footprint.cluster, 1);
  EXPECT_EQ(last(y, sm(89)).footprint.cluster, 1);
}

TEST_F(GpuPlan, ADeepProductIsSplitThroughMemoryOnlyForALargeGpu) {
  const ir::Graph& layers = ending_in(linear(input({128, 4096}), 256));
  const auto sums_parts = [&](int64_t multiprocessors) {
    return std::ranges::any_of(passes::split_deep_products(layers, multiprocessors).nodes,
                               [](const ir::Node& node) { return node.is<ir::Reduce>(); });
  };
  EXPECT_TRUE(sums_parts(sm(90).multiprocessors));
  EXPECT_FALSE(sums_parts(sm(87).multiprocessors));
  EXPECT_FALSE(sums_parts(0));
}

TEST_F(GpuPlan, ARowTooLongForRegistersIsGeneric) {
  EXPECT_THAT(patterns(b.softmax(input({2, 16384})), sm(87)), ElementsAre("rows"));
  EXPECT_THAT(patterns(b.softmax(input({2, 16392})), sm(87)), ElementsAre("generic"));
}

TEST_F(GpuPlan, TwoBlocksOfAProductFitOnEachMachinesMultiprocessor) {
  constexpr int64_t kReservedForEachBlock = 1024;
  const ir::Value y = linear(input({256, 1024}), 1024);
  for (const auto& [number, kibibytes] : {std::pair{87, 164}, {89, 100}}) {
    EXPECT_LE(2 * (last(y, sm(number)).footprint.shared_bytes + kReservedForEachBlock), kibibytes * 1024) << number;
  }
}

TEST(GpuMachine, ALaterDesktopCardKeepsRoomForTheBarrierOfBulkCopies) {
  EXPECT_TRUE(sm(120).overlaps_launches);
  EXPECT_LE(std::max(sm(120).shared_bytes, sm(120).paired_shared_bytes), 98 * 1024);
}

TEST_F(GpuPlan, AMachinesCostsDecideItsTiles) {
  const ir::Value y = linear(input({512, 512}), 512);
  Machine free_loads = sm(87);
  free_loads.costs.product.loaded_bytes *= 1000;
  free_loads.costs.product.round = 0;
  free_loads.costs.product.results /= 1000;
  EXPECT_GT(last(y, free_loads).footprint.blocks, last(y, sm(87)).footprint.blocks);
}

TEST_F(GpuPlan, ATuningChoiceReplacesTheDefaultAndIsTimedInItsLaunch) {
  const ir::Graph& layers = ending_in(linear(b.softmax(input({40, 64})), 96));
  CompiledStage compiled;
  generate_stage(layers, sm(87), Precision::Fp16, tuning, compiled);
  ASSERT_EQ(tuning.offers().size(), 1U);
  const Tuning::Offer offer = tuning.offers()[0];
  EXPECT_EQ(offer.launch, 1U);

  Tuning tuned(Tuning::Choices{{offer.key, offer.candidates.at(3)}});
  EXPECT_THAT(plan_stage(layers, sm(87), Precision::Fp16, tuned).levels[1][0].summary().tiling,
              testing::StartsWith(offer.candidates[3]));
}

// `--tune` times all kernels at once, and saves each one's choice under the key that it had then.
TEST_F(GpuPlan, AKernelsOfferIsTheSameWhateverItsNeighboursChoose) {
  const ir::Value x = b.softmax(input({96, 256}));
  const ir::Graph& layers =
      ending_in(b.concat({b.softmax(linear(x, 48)), b.softmax(linear(x, 200)), b.softmax(linear(x, 760))}, 1));
  const auto offers_in = [&](size_t trial) {
    Tuning tried({}, trial);
    plan_stage(layers, sm(90), Precision::Fp16, tried);
    std::vector<std::pair<std::string, std::vector<std::string>>> offers;
    for (const Tuning::Offer& offer : tried.offers()) offers.emplace_back(offer.key, offer.candidates);
    return offers;
  };
  ASSERT_EQ(offers_in(0).size(), 3U);
  for (size_t trial = 1; trial < kMostCandidates; ++trial) ASSERT_EQ(offers_in(trial), offers_in(0)) << trial;
}

}  // namespace
}  // namespace modelc::codegen::gpu
