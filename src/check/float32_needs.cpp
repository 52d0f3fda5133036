#include "check/float32_needs.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/half.h"
#include "check/nan_paths.h"
#include "check/precision.h"
#include "codegen/plan/shapes.h"
#include "graph/constants.h"

namespace modelc::check {
namespace {

// Other inputs may give a value so many times the largest that the check saw.
constexpr float kHeadroom = 16;

// An ordinary layer hands on about as much error as it reads, and adds one rounding.
constexpr double kSuspiciousGrowth = 4;

// Twice the tolerance of fp16, in a result with too many elements to be near zero by chance.
constexpr double kFarOff = 0.02;
constexpr int64_t kFewestToTell = 16;

std::vector<ir::Value> float32_weights_of(const ShippedKernel& kernel) {
  const ir::Graph& graph = *kernel.graph;
  std::vector<ir::Value> weights;
  for (const ir::Value value : kernel.computed) {
    const ir::Node& node = graph[value];
    if (codegen::is_product(node) && ir::is_constant(graph, node.inputs[1]) &&
        ir::constant_storage(graph, node.inputs[1]).dtype() == DType::F32) {
      weights.push_back(node.inputs[1]);
    }
  }
  return weights;
}

void add_rounded_inputs(const ShippedKernel& kernel, Float32Needs& needs) {
  if (!kernel.arithmetic.rounds_operands) return;
  for (const ir::Value value : kernel.computed) {
    for (const ir::Value input : (*kernel.graph)[value].inputs) {
      const ir::Node& node = (*kernel.graph)[input];
      if (node.is<ir::Input>() && node.type.dtype == DType::F32) needs.emplace(kernel.stage, input);
    }
  }
}

void add_inner_half(const ShippedKernel& kernel, Float32Needs& needs) {
  if (kernel.inner_half) needs.emplace(kernel.stage, kernel.inner_half->root);
}

bool is_beyond_halves(const Range& range) {
  const bool is_tiny = range.root_mean_square > 0 && range.root_mean_square < kLeastNormalHalf;
  return range.peak() > kLargestHalf / kHeadroom || is_tiny;
}

// What the kernel itself rounds on its way into a product.
void add_operands(const ShippedKernel& kernel, Float32Needs& needs) {
  for (const ir::Value weights : float32_weights_of(kernel)) needs.emplace(kernel.stage, weights);
  add_rounded_inputs(kernel, needs);
  add_inner_half(kernel, needs);
}

// A large mean is handed on from layer to layer, as along a residual stream, and spoils each half that holds it.
void add_carriers(std::span<const ShippedKernel> kernels, std::span<const Finding> findings, size_t last,
                  Float32Needs& needs) {
  const double size = findings[last].exact_range.root_mean_square;
  for (std::vector<size_t> pending{last}; !pending.empty();) {
    const ShippedKernel& kernel = kernels[pending.back()];
    pending.pop_back();
    if (!kernel.stores_halves() || !needs.emplace(kernel.stage, kernel.root).second) continue;
    for (const size_t producer : kernel.producers) {
      const double ratio = findings[producer].exact_range.root_mean_square / size;
      if (kernels[producer].type().elements() == kernel.type().elements() && ratio > 0.5 && ratio < 2)
        pending.push_back(producer);
    }
  }
}

void add_short_weights(const ShippedKernel& kernel, Float32Needs& needs) {
  for (const ir::Value value : kernel.computed) {
    const ir::Node& node = (*kernel.graph)[value];
    if (kernel.arithmetic.short_sums && codegen::is_product(node)) needs.emplace(kernel.stage, node.inputs[1]);
  }
}

// The square of the error that a kernel adds to what it reads. Without the device it has no own error on record.
double added_variance(const ShippedKernel& kernel, std::span<const Finding> findings, const Finding& finding) {
  if (finding.judgement) return finding.own_error * finding.own_error;
  double inherited = 0;
  for (const size_t k : kernel.producers) inherited = std::max(inherited, findings[k].accumulated_error.value_or(0));
  return std::max(std::pow(finding.accumulated_error.value_or(0), 2) - inherited * inherited, 0.0);
}

}  // namespace

void add_needs_of_range(std::span<const ShippedKernel> kernels, std::span<const Finding> findings,
                        Float32Needs& needs) {
  for (size_t i = 0; i < findings.size(); ++i) {
    const ShippedKernel& kernel = kernels[i];
    const Finding& finding = findings[i];
    const Range& range = finding.accumulated_error ? finding.exact_range : finding.range;
    // What follows an overflow is not finite either, through no fault of its own.
    const auto is_spoilt = [&](size_t k) { return findings[k].range.not_finite > 0; };
    const Range& inner = finding.inner_range;
    const bool overflows_within = inner.peak() > kLargestHalf || inner.infinite > 0;
    if (overflows_within || is_beyond_halves(inner)) add_inner_half(kernel, needs);
    const bool is_first_spoilt = is_spoilt(i) && !overflows_within && std::ranges::none_of(kernel.producers, is_spoilt);
    if (is_first_spoilt && finding.accumulated_error && range.not_finite == 0 && range.peak() <= kLargestHalf)
      add_operands(kernel, needs);
    const bool holds_infinity = finding.accumulated_error ? range.infinite > 0 : is_first_spoilt;
    if (kernel.stores_halves() && (is_beyond_halves(range) || holds_infinity)) needs.emplace(kernel.stage, kernel.root);
  }
}

void add_needs_of_cancellation(std::span<const ShippedKernel> kernels, std::span<const Finding> findings,
                               bool outputs_miss, Float32Needs& needs) {
  for (size_t i = 0; i < findings.size(); ++i) {
    const ShippedKernel& kernel = kernels[i];
    const double growth = growth_of_error(kernels, findings, i, codegen::Precision::Fp16);
    if (!std::isfinite(growth) || growth < kSuspiciousGrowth || takes_steps(kernel)) continue;
    const bool is_far_off = *findings[i].accumulated_error > kFarOff && kernel.type().elements() >= kFewestToTell;
    if (!outputs_miss && !is_far_off) continue;
    add_operands(kernel, needs);
    for (const size_t producer : kernel.producers) {
      for (const ir::Value weights : float32_weights_of(kernels[producer])) needs.emplace(kernel.stage, weights);
      add_carriers(kernels, findings, producer, needs);
    }
  }
}

void add_needs_of_short_sums(std::span<const ShippedKernel> kernels, std::span<const Finding> findings, double excess,
                             Float32Needs& needs) {
  // Layers differ in how much of their error reaches the outputs, so this aims well under the tolerance.
  constexpr double kAim = 0.5;
  // Halves save the least time, so they go first.
  if (std::ranges::any_of(kernels, &ShippedKernel::stores_halves)) {
    for (const ShippedKernel& kernel : kernels) {
      if (kernel.stores_halves()) needs.emplace(kernel.stage, kernel.root);
    }
    return;
  }
  const auto was_cured = [](const ShippedKernel& kernel) {
    const ir::Graph& graph = *kernel.graph;
    return std::ranges::any_of(graph.float32_values, [&](ir::Value value) { return ir::is_constant(graph, value); });
  };
  const bool takes_all = !std::isfinite(excess) || std::ranges::any_of(kernels, was_cured);
  std::vector<std::pair<double, size_t>> by_variance;
  double variance = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (takes_all) add_short_weights(kernels[i], needs);
    if (growth_of_error(kernels, findings, i, codegen::Precision::Mixed) >= kSuspiciousGrowth) {
      for (const size_t producer : kernels[i].producers) add_short_weights(kernels[producer], needs);
    }
    const double added = added_variance(kernels[i], findings, findings[i]);
    if (!kernels[i].arithmetic.short_sums || !std::isfinite(added)) continue;
    by_variance.emplace_back(added, i);
    variance += added;
  }
  std::ranges::sort(by_variance, std::greater());
  const double allowed = variance * std::pow(kAim / excess, 2);
  for (const auto& [added, kernel] : by_variance) {
    if (variance >= allowed) add_short_weights(kernels[kernel], needs);
    variance -= added;
  }
}

bool add_needs_of_hidden_overflow(std::span<const ShippedKernel> kernels, Float32Needs& needs) {
  std::map<size_t, std::vector<bool>> shows_nan;  // by stage
  bool has_met_any = false;
  for (const ShippedKernel& kernel : kernels) {
    if (!shows_nan.contains(kernel.stage)) shows_nan[kernel.stage] = find_values_that_show_nan(*kernel.graph);
    const std::vector<bool>& shows = shows_nan[kernel.stage];
    const auto is_hidden_product = [&](ir::Value value) {
      return codegen::is_product((*kernel.graph)[value]) && !shows[value];
    };
    if (std::ranges::any_of(kernel.computed, is_hidden_product)) add_rounded_inputs(kernel, needs);
    if (kernel.inner_half && !shows[kernel.inner_half->root]) add_inner_half(kernel, needs);
    if (shows[kernel.root]) continue;
    if (kernel.stores_halves()) needs.emplace(kernel.stage, kernel.root);
    has_met_any = has_met_any || kernel.graph->float32_values.contains(kernel.root);
  }
  return has_met_any;
}

bool has_float32_weights(const ShippedKernel& kernel) { return !float32_weights_of(kernel).empty(); }

}  // namespace modelc::check
