// Which template a kernel gets on the CPU. cpu_kernels_test.cpp checks their results.
#include "codegen/cpu/plan.h"

#include "codegen/layers.h"

namespace modelc::codegen::cpu {
namespace {

class CpuPlan : public codegen_testing::Layers {
 protected:
  // Of the kernel that stores `y`.
  KernelPlan plan(ir::Value y, const Isa& isa = isa_named("x86-64-v3")) {
    const Fusion fusion = fuse(ending_in(y), {.computes_conv_image_once = true, .reads_quantized_bytes = true});
    const Schedule schedule = make_schedule(fusion, separate_groups(fusion));
    const Group& group = schedule.levels.back().back();
    TrialSignature trial(fusion, schedule, group);
    return plan_kernel({{trial.signature, group.back()}, isa, precision});
  }

  std::string pattern(ir::Value y) { return summary_of({}, plan(y)).pattern; }

  bool pairs_sums(ir::Value y, bool has_spare_adders = true) {
    Isa isa = isa_named("x86-64-v4");
    isa.has_spare_adders = has_spare_adders;
    return summary_of({}, plan(y, isa)).arithmetic.pairs_sums;
  }

  // How a product's sums are made.
  std::string sums(ir::Value y, const Isa& isa = isa_named("x86-64-v3")) {
    const KernelPlan chosen = plan(y, isa);
    const auto* conv = std::get_if<ConvPlan>(&chosen);
    const PanelProduct& product = conv != nullptr ? conv->product : std::get<MatMulPlan>(chosen).product;
    return product.integers ? product.integers->text() : "floats";
  }

  static Isa xeon() {
    Isa isa = isa_named("x86-64-v4");
    isa.multiplies_bytes = isa.has_matrix_unit = true;
    return isa;
  }

  Precision precision = Precision::Fp32;
};

TEST_F(CpuPlan, ALargeConvolutionWithABiasTakesSixProductsForFourLines) {
  const KernelPlan chosen = plan(biased(conv(input({1, 32, 32, 16}), 3)));
  EXPECT_EQ(std::get<WinogradPlan>(chosen).products(), 6);
  EXPECT_TRUE(summary_of({}, chosen).arithmetic.mixes_rows);
}

TEST_F(CpuPlan, ConvolutionsThatAreSmallOrMayNeedExactSumsStayPlain) {
  const ir::Value image = input({1, 32, 32, 16});
  EXPECT_EQ(pattern(biased(conv(input({1, 6, 6, 16}), 3))), "conv");
  EXPECT_EQ(pattern(conv(image, 3)), "conv");
  EXPECT_EQ(pattern(biased(b.conv(image, b.constant(graph_testing::small_integers({3, 3, 16, 16}, 1)), {}))), "conv");
}

TEST_F(CpuPlan, SumsArePairedOnlyForManyRowsOnCoresWithSpareAdders) {
  const ir::Value tall = linear(input({256, 128}), 192);
  EXPECT_TRUE(pairs_sums(tall));
  EXPECT_FALSE(pairs_sums(tall, false));
  EXPECT_FALSE(pairs_sums(linear(input({8, 128}), 192)));
}

TEST_F(CpuPlan, OnlyMixedRoundsAndOnlyWhereThatPays) {
  const ir::Value tall = linear(input({256, 256}), 192);
  EXPECT_EQ(sums(tall), "floats");
  precision = Precision::Mixed;
  EXPECT_EQ(sums(tall), "rounded shorts");
  EXPECT_TRUE(summary_of({}, plan(tall)).arithmetic.short_sums);
  EXPECT_EQ(sums(tall, isa_named("x86-64-v2")), "floats");
  Isa zen2 = isa_named("x86-64-v3");
  zen2.has_slow_shorts = true;
  EXPECT_EQ(sums(tall, zen2), "floats");
  EXPECT_EQ(sums(linear(input({256, 128}), 4)), "floats");
  EXPECT_EQ(sums(linear(input({1, 256}), 256)), "floats");
  EXPECT_EQ(sums(linear(input({8, ShortSums::kMostDepth + 1}), 32)), "floats");
  EXPECT_EQ(sums(b.matmul(input({256, 128}), b.constant(graph_testing::small_integers({128, 192}, 1)))), "floats");
}

TEST_F(CpuPlan, MixedTakesHalvesFromArmv82OnAndSaysSo) {
  const Isa arm = isa_named("armv8.2-a");
  const ir::Value tall = linear(input({256, 256}), 192);
  EXPECT_THAT(more_features_of(plan(tall, arm), arm), testing::IsEmpty());
  precision = Precision::Mixed;
  EXPECT_EQ(sums(tall, isa_named("aarch64")), "floats");
  EXPECT_EQ(sums(tall, arm), "rounded halves");
  EXPECT_GT(summary_of({}, plan(tall, arm)).arithmetic.half_additions, kHalfRun);
  EXPECT_THAT(more_features_of(plan(tall, arm), arm), testing::ElementsAre("asimdhp"));
}

TEST_F(CpuPlan, OnlyLargeShallowProductsWithShortEpiloguesFinishInRegisters) {
  const auto in_registers = [&](ir::Value y) { return std::get<MatMulPlan>(plan(y)).product.finishes_in_registers; };
  const ir::Value shallow = linear(input({4096, 16}), 96);
  EXPECT_TRUE(in_registers(b.map(ir::Fn::Relu, {shallow})));
  EXPECT_FALSE(in_registers(b.map(ir::Fn::GeluErf, {shallow})));
  EXPECT_FALSE(in_registers(linear(input({4096, 128}), 96)));
  EXPECT_FALSE(in_registers(linear(input({256, 16}), 96)));
}

TEST_F(CpuPlan, IntegerSumsWithSmallWeightsDealOutRows) {
  precision = Precision::Mixed;
  EXPECT_EQ(std::get<MatMulPlan>(plan(linear(input({128, 768}), 256), xeon())).block_rows, 32);
  EXPECT_EQ(std::get<MatMulPlan>(plan(linear(input({128, 768}), 1024), xeon())).block_rows, 128);
}

TEST_F(CpuPlan, AFewBlocksAreAlikeAndEvenInNumber) {
  const MatMulPlan chosen = std::get<MatMulPlan>(plan(linear(input({196, 64}), 384)));
  EXPECT_THAT(chosen.product.row_counts, testing::ElementsAre(49));
}

TEST_F(CpuPlan, WithoutVnniMinimalFilteringBeatsShorts) {
  precision = Precision::Mixed;
  const ir::Value y = biased(conv(input({1, 32, 32, 64}), 3));
  EXPECT_TRUE(std::holds_alternative<WinogradPlan>(plan(y)));
  EXPECT_EQ(sums(y, xeon()), "rounded shorts in chunks of 64");
}

TEST_F(CpuPlan, QuantisedProductsTakeTheNarrowestIntegersAndSayWhatTheyNeed) {
  const auto bytes = [&](const Shape& shape) {
    return b.cast(b.input("q" + std::to_string(graph.size()), {DType::U8, shape}), DType::I32);
  };
  const ir::Value matrix = b.constant(graph_testing::small_integers({192, 64}, 1, DType::I32));
  const ir::Value tall = b.matmul(bytes({64, 192}), matrix);
  const ir::Value flat = b.matmul(bytes({1, 192}), matrix);
  EXPECT_EQ(sums(tall), "exact shorts");
  EXPECT_EQ(sums(tall, xeon()), "exact bytes in chunks of 64");
  EXPECT_EQ(sums(flat, xeon()), "exact bytes");
  EXPECT_EQ(sums(b.matmul(bytes({64, 320}), bytes({320, 48})), xeon()), "exact shorts");
  EXPECT_THAT(more_features_of(plan(tall, xeon()), xeon()), testing::ElementsAre("amx-int8"));
  EXPECT_THAT(more_features_of(plan(flat, xeon()), xeon()), testing::ElementsAre("avx512vnni"));
  EXPECT_THAT(more_features_of(plan(linear(input({64, 64}), 64), xeon()), xeon()), testing::IsEmpty());
}

TEST_F(CpuPlan, ReorderedChannelsMoveInWholeVectors) {
  EXPECT_EQ(pattern(b.transpose(input({1, 20, 20, 24}), {0, 3, 1, 2})), "transposition");
  const ir::Value pairs = b.reshape(b.concat({input({49, 58}), input({49, 58})}, 1), {49, 2, 58});
  const ir::Value shuffled = b.reshape(b.transpose(pairs, {0, 2, 1}), {49, 116});
  EXPECT_FALSE(std::get<ElementwisePlan>(plan(b.slice(shuffled, 1, 58, 58))).has_lane_loops);
}

TEST_F(CpuPlan, OnlyShortDepthwiseFiltersReadTheImageInPlace) {
  const ir::Value image = input({1, 16, 16, 32});
  EXPECT_TRUE(std::get<DepthwisePlan>(plan(conv(image, 3, 32))).in_place);
  EXPECT_FALSE(std::get<DepthwisePlan>(plan(conv(image, 7, 32))).in_place);
}

TEST_F(CpuPlan, WeightsThatAreReadOnceStayHalves) {
  EXPECT_EQ(std::get<MatMulPlan>(plan(linear(input({1, 256}), 256))).product.storage, DType::F16);
  EXPECT_EQ(std::get<MatMulPlan>(plan(linear(input({4096, 64}), 64))).product.storage, DType::F32);
}

TEST_F(CpuPlan, OnlyOperationsWithoutATemplateAreGeneric) {
  const ir::Value x = input({8, 64});
  EXPECT_EQ(pattern(b.slice(x, 0, 2, 4)), "copy");
  EXPECT_EQ(pattern(b.map(ir::Fn::Relu, {x})), "elementwise");
  EXPECT_EQ(pattern(b.softmax(x)), "rows");
  EXPECT_EQ(pattern(b.reduce(ir::Combine::Max, x, {0})), "reduction");
  EXPECT_EQ(pattern(b.scan(ir::Combine::Sum, x)), "generic");
}

}  // namespace
}  // namespace modelc::codegen::cpu
