#include "codegen/cpu/plan.h"

#include "base/cpu_features.h"
#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

// The tuned convolutions copy rows with their padding, which a large dilation can make far larger than the image.
bool is_mostly_padding(const Site& site) {
  constexpr int64_t kHarmlessPadding = 64;
  const ir::Conv& conv = *site.anchor().as<ir::Conv>();
  const auto is_long = [&](size_t axis) {
    return conv.pad_before.at(axis) + conv.pad_after.at(axis) > kHarmlessPadding + 4 * site.operand_shape(0)[1 + axis];
  };
  return is_long(0) || is_long(1);
}

// Whether an I32 product is of bytes less their zero points, and so short that floats hold every sum exactly.
bool is_exact_in_floats(const Site& site) {
  constexpr int64_t kLargestTerm = 255;
  const auto is_small = [&](ir::Value operand) {
    if (!ir::is_constant(site.graph(), operand)) return grid_of(site.graph(), operand).has_value();
    const Tensor numbers = ir::constant_value(site.graph(), operand);
    return std::ranges::all_of(std::span(numbers.data<int32_t>(), numbers.elements()),
                               [](int32_t x) { return x >= -kLargestTerm && x <= kLargestTerm; });
  };
  return site.product().depth * kLargestTerm * kLargestTerm <= 1 << 24 &&
         std::ranges::all_of(site.anchor().inputs, is_small);
}

std::optional<KernelPlan> plan_product(const Site& site) {
  const DType dtype = site.anchor().type.dtype;
  const bool is_conv = site.anchor().is<ir::Conv>();
  if ((dtype != DType::F32 && dtype != DType::I32) || (is_conv && is_mostly_padding(site))) return std::nullopt;
  const bool takes_floats = dtype == DType::F32 || is_exact_in_floats(site);
  if (is_conv && takes_floats) {
    if (const auto depthwise = plan_depthwise(site)) return *depthwise;
  }
  std::optional<IntegerSums> integers = plan_integer_sums(site);
  if (!integers && !takes_floats) return std::nullopt;
  if (!is_conv) return plan_matmul(site, std::move(integers));
  // At stride 1 minimal filtering halves the multiplications too, and needs no second instruction for each sum.
  const bool yields = integers && !integers->grid && !site.isa.multiplies_bytes && site.window_down().stride == 1 &&
                      site.window_down().taps == 3;
  if ((!integers || yields) && dtype == DType::F32) {
    if (const auto winograd = plan_winograd(site)) return *winograd;
  }
  return plan_conv(site, std::move(integers));
}

std::optional<KernelPlan> plan_without_anchor(const Site& site) {
  if (const auto copy = plan_copy(site)) return *copy;
  if (!has_vectors(site.root().type.dtype)) return std::nullopt;
  const std::optional<ElementwisePlan> elementwise = plan_elementwise(site);
  if (elementwise && elementwise->has_lane_loops) {
    if (const auto transposition = plan_transposition(site)) return *transposition;
  }
  return elementwise;
}

std::optional<KernelPlan> plan_tuned(const Site& site) {
  if (!site.kernel.anchor) return plan_without_anchor(site);
  const ir::Node& anchor = site.anchor();
  if (anchor.is<ir::Warp>()) return plan_warp(site);
  if (anchor.is<ir::MatMul>() || anchor.is<ir::Conv>()) return plan_product(site);
  if (const auto* reduce = anchor.as<ir::Reduce>()) {
    // Floats hold the least or the largest of some bytes as well.
    const bool picks_byte = (reduce->combine == ir::Combine::Min || reduce->combine == ir::Combine::Max) &&
                            (anchor.type.dtype == DType::U8 || anchor.type.dtype == DType::I8);
    if (anchor.type.dtype == DType::F32 || picks_byte) return plan_reduce(site);
  }
  if (anchor.type.dtype != DType::F32) return std::nullopt;
  if (anchor.is<ir::LayerNorm>() || anchor.is<ir::Softmax>()) return plan_rows(site);
  return std::nullopt;
}

const PanelProduct* panels_of(const KernelPlan& plan) {
  if (const auto* matmul = std::get_if<MatMulPlan>(&plan)) return &matmul->product;
  const auto* conv = std::get_if<ConvPlan>(&plan);
  return conv != nullptr ? &conv->product : nullptr;
}

}  // namespace

KernelPlan plan_kernel(const Site& site) {
  if (std::optional<KernelPlan> tuned = plan_tuned(site)) return *std::move(tuned);
  return plan_generic(site);
}

GroupPlan summary_of(const Group& group, const KernelPlan& plan) {
  const auto summarize = [&](const auto& chosen) {
    return GroupPlan{group, chosen.kName, chosen.text(), chosen.tasks()};
  };
  GroupPlan summary = std::visit(summarize, plan);
  const PanelProduct* product = panels_of(plan);
  summary.arithmetic = {.mixes_rows = std::holds_alternative<WinogradPlan>(plan),
                        .pairs_sums = product != nullptr && product->pairing.has_value()};
  if (product != nullptr && product->integers && !product->integers->grid) {
    const IntegerSums& sums = *product->integers;
    summary.arithmetic.short_sums = ShortSums{sums.gains, sums.column_steps, sums.column_totals};
    // Rounding the two operands, and adding a word's two sums, count as one addition each.
    if (sums.terms == Terms::Halves) summary.arithmetic.half_additions = std::min(kHalfRun, depth_of(*product)) + 3;
  }
  return summary;
}

std::set<std::string> more_features_of(const KernelPlan& plan, const Isa& isa) {
  const PanelProduct* product = panels_of(plan);
  if (product != nullptr && product->terms() == Terms::Halves && isa.has("neon")) return {std::string(kHalfFeature)};
  if (product == nullptr || !product->integers || !isa.multiplies_bytes || !isa.has("avx512f")) return {};
  return {std::string(product->chunk() > 0 ? kMatrixFeature : kByteFeature)};
}

}  // namespace modelc::codegen::cpu
