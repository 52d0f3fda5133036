#include "codegen/cpu/kernels/integer_sums.h"

#include <cmath>

#include "base/error.h"
#include "base/half.h"
#include "codegen/cpu/kernels/panels.h"
#include "codegen/print/expression.h"
#include "codegen/print/scalar_functions.h"
#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

// The weights of a MatMul or a Conv. A row is one step of the summed axis, for the columns of all groups.
class WeightMatrix {
 public:
  WeightMatrix(const ir::Graph& graph, ir::Value anchor)
      : sizes_(Product::of(graph, graph[anchor])),
        floats_(float_constant(graph, graph[anchor].inputs[1], DType::F32)) {}

  int64_t taps() const { return sizes_.taps; }
  int64_t depth() const { return sizes_.depth; }
  int64_t group_channels() const { return sizes_.tap_depth(); }
  int64_t columns() const { return floats_.shape().back(); }
  int64_t channels() const { return columns() / sizes_.columns * group_channels(); }
  float at(int64_t k, int64_t column) const { return floats_.data<float>()[k * columns() + column]; }

  // Calls visit(k, the left operand's channel, first column, weights) for each group's part of each row.
  template <typename Visit>
  void for_each_run(const Visit& visit) const {
    for (int64_t k = 0; k < depth(); ++k) {
      for (int64_t first = 0; first < columns(); first += sizes_.columns) {
        visit(k, first / sizes_.columns * group_channels() + k % group_channels(), first,
              std::span(floats_.data<float>() + k * columns() + first, sizes_.columns));
      }
    }
  }

 private:
  Product sizes_;
  Tensor floats_;
};

// Halves count steps in these units, in which no sum passes half of the largest half. words.h has the first too.
constexpr float kRowStepsInHalf = 0x1p7F;
constexpr float kColumnStepsInHalf = 0x1p9F;

float inverse_or_zero(float x) { return x == 0 ? 0 : 1 / x; }

// To the nearest, for numbers under 2^22.
int32_t nearest_integer(float x) { return std::bit_cast<int32_t>(x + 0x1.8p23F) - std::bit_cast<int32_t>(0x1.8p23F); }

struct ColumnSizes {
  std::vector<float> squares;
  std::vector<float> peaks;
  std::vector<float> totals;
};

ColumnSizes measure_columns(const WeightMatrix& weights, const std::vector<float>& gains) {
  const std::vector<float> zeros(weights.columns());
  ColumnSizes sizes{zeros, zeros, zeros};
  weights.for_each_run([&](int64_t /*k*/, int64_t channel, int64_t first, std::span<const float> run) {
    const float factor = gains.empty() ? 1 : inverse_or_zero(gains[channel]);
    for (size_t i = 0; i < run.size(); ++i) {
      const float size = std::abs(run[i] * factor);
      sizes.totals[first + i] += run[i] * factor;
      sizes.squares[first + i] += size * size;
      sizes.peaks[first + i] = std::max(sizes.peaks[first + i], size);
    }
  });
  return sizes;
}

// A channel's gain is the typical share of its weights in their columns. With it, a row's large elements are those that
// matter to the results, and an input whose weights are tiny cannot take the digits of the others.
std::vector<float> channel_gains(const WeightMatrix& weights, const ColumnSizes& columns) {
  // Smaller weights than this are left small, so that no factor overflows.
  constexpr float kLeastGain = 0x1p-24F;
  std::vector<float> shrink(columns.peaks.size());
  std::ranges::transform(columns.peaks, shrink.begin(), inverse_or_zero);
  std::vector<float> gains(weights.channels());
  std::vector<bool> is_used(gains.size());
  weights.for_each_run([&](int64_t /*k*/, int64_t channel, int64_t first, std::span<const float> run) {
    float squares = 0;
    for (size_t i = 0; i < run.size(); ++i) squares += (run[i] * shrink[first + i]) * (run[i] * shrink[first + i]);
    gains[channel] += squares;
    if (std::ranges::any_of(run, [](float weight) { return weight != 0; })) is_used[channel] = true;
  });
  const float largest = std::ranges::max(gains);
  for (size_t i = 0; i < gains.size(); ++i) {
    gains[i] = is_used[i] ? std::max(std::sqrt(gains[i] / largest), kLeastGain) : 0;
  }
  return gains;
}

// Nothing if a weight is not finite, or a column is far from ordinary sizes.
std::optional<IntegerSums> round_weights(const WeightMatrix& weights, Terms terms) {
  constexpr float kLargestPeak = 0x1p30F;
  constexpr float kLeastPeak = 0x1p-50F;
  const ColumnSizes plain = measure_columns(weights, {});
  const auto is_odd = [](float peak) { return peak > kLargestPeak || (peak != 0 && peak < kLeastPeak); };
  if (std::ranges::any_of(plain.peaks, is_odd)) return std::nullopt;
  if (std::ranges::any_of(plain.squares, [](float x) { return std::isnan(x); })) return std::nullopt;

  IntegerSums sums{.terms = terms, .gains = channel_gains(weights, plain)};
  const ColumnSizes evened = measure_columns(weights, sums.gains);
  sums.column_totals = evened.totals;
  for (size_t n = 0; n < evened.peaks.size(); ++n) {
    sums.column_steps.push_back(ShortSums::column_step(std::sqrt(evened.squares[n]), evened.peaks[n]));
  }
  return sums;
}

bool rounding_pays(const Site& site) {
  struct Cycles {
    double rounding;  // a vector of inputs
    double row;       // to find its step
    double scaling;   // a vector of results
  };
  constexpr Cycles kShorts{2, 5, 1};   // fitted on Zen 5
  constexpr Cycles kHalves{5, 10, 2};  // counted for a Cortex-A76
  const Cycles cycles = site.isa.multiplies_halves ? kHalves : kShorts;
  // With so few rows a product waits for its weights, and halves take no more room than shorts.
  constexpr int64_t kFewRows = 4;
  const Product sizes = site.product();
  if (sizes.rows <= kFewRows && is_exact_in_half(site.graph(), site.anchor().inputs[1])) return false;
  const auto vectors = static_cast<double>(ceil_div(sizes.columns, site.isa.lanes));
  // Halves give a third of it back, to spread words and to widen sums.
  const int64_t saved_steps = sizes.taps * (sizes.tap_depth() / (site.isa.multiplies_halves ? 3 : 2));
  const int64_t pixels = sizes.is_conv ? site.window_down().stride * site.window_across().stride : 1;
  const auto inputs = static_cast<double>(ceil_div(pixels * sizes.tap_depth(), site.isa.lanes));
  return static_cast<double>(saved_steps) * vectors / 2 >
         inputs * cycles.rounding + cycles.row + vectors * cycles.scaling;
}

bool may_round(const Site& site) {
  const ir::Value weights = site.anchor().inputs[1];
  const bool is_faster = (site.isa.multiplies_shorts && !site.isa.has_slow_shorts) || site.isa.multiplies_halves;
  return site.precision == Precision::Mixed && is_faster && site.anchor().type.dtype == DType::F32 &&
         site.product().depth <= ShortSums::kMostDepth && !site.graph().float32_values.contains(weights) &&
         looks_trained(site.graph(), weights);
}

// The largest step of which a column's weights are multiples, up to 255 of them.
std::optional<float> find_column_step(const WeightMatrix& weights, int64_t column, float peak) {
  // Dequantising rounded each weight once, and the peak's rounding is in the step too.
  constexpr float kSlack = 0x1p-21F;
  constexpr float kLeastPeak = 0x1p-60F;
  if (peak == 0) return 0;
  if (!(peak > kLeastPeak && peak < 1 / kLeastPeak)) return std::nullopt;
  for (int multiple = 1; multiple <= 255; ++multiple) {
    const float step = peak / static_cast<float>(multiple);
    int64_t k = 0;
    for (; k < weights.depth(); ++k) {
      const float steps = weights.at(k, column) / step;
      if (!(std::abs(steps - static_cast<float>(nearest_integer(steps))) <= kSlack * std::abs(steps))) break;
    }
    if (k == weights.depth()) return step;
  }
  return std::nullopt;
}

// Whether the kernel has one zero point at hand. Another kernel's inputs may be gone by the time that it runs.
bool knows_zero_point(const Site& site, const Grid& grid) {
  if (!grid.zero_point || ir::uniform_value(site.graph(), *grid.zero_point)) return true;
  return site.graph()[*grid.zero_point].type.elements() == 1 &&
         (std::ranges::count(site.kernel.computed, *grid.zero_point) > 0 ||
          std::ranges::count(site.kernel.reads, *grid.zero_point) > 0);
}

std::optional<IntegerSums> sums_on_grids(const Site& site, const Grid& grid) {
  constexpr int64_t kMostDepth = 32768;  // 32 bits hold so many terms of 255 * 255
  if (site.product().depth > kMostDepth) return std::nullopt;
  if (const ir::Value right = site.anchor().inputs[1]; !ir::is_constant(site.graph(), right)) {
    const std::optional<Grid> right_grid = grid_of(site.graph(), right);
    return right_grid ? std::optional(IntegerSums{.grid = grid, .right_grid = right_grid}) : std::nullopt;
  }
  const WeightMatrix weights(site.graph(), site.kernel.anchor.value());
  const std::vector<float> peaks = measure_columns(weights, {}).peaks;
  const bool is_real = site.anchor().type.dtype == DType::F32;
  IntegerSums sums{.grid = grid};
  for (int64_t column = 0; column < weights.columns(); ++column) {
    const std::optional<float> step = is_real ? find_column_step(weights, column, peaks[column]) : 1;
    if (!step || (!is_real && peaks[column] > 255)) return std::nullopt;
    sums.column_steps.push_back(*step);
  }
  bool are_bytes = site.isa.multiplies_bytes && knows_zero_point(site, grid);
  weights.for_each_run([&](int64_t /*k*/, int64_t /*channel*/, int64_t first, std::span<const float> run) {
    for (size_t i = 0; i < run.size() && are_bytes; ++i) {
      const int32_t whole = nearest_integer(run[i] * inverse_or_zero(sums.column_steps[first + i]));
      are_bytes = whole >= -128 && whole <= 127;
    }
  });
  sums.terms = are_bytes ? Terms::Bytes : Terms::Shorts;
  return sums;
}

// What the offset of the bytes adds to each column's sum, for an offset of `factor`.
Pointer place_column_totals(const Context& context, const IntegerSums& sums, int32_t factor) {
  const int64_t columns = std::ssize(sums.column_steps);
  const auto add_up = [graph = context.signature.fusion().graph, anchor = context.kernel.anchor.value(), sums, factor,
                       columns](std::span<std::byte> out) {
    const Tensor words = weight_words(*graph, anchor, sums);
    std::vector<int32_t> totals(columns);
    for (int64_t i = 0; i < std::ssize(words.bytes()); ++i) {
      totals[i / 4 % columns] += factor * static_cast<int8_t>(words.bytes()[i]);
    }
    copy_bytes(std::as_bytes(std::span(totals)), out.data());
  };
  return context.signature.packed(context.anchor().inputs[1], fmt::format("column totals times {}", factor), DType::I32,
                                  columns, add_up);
}

std::optional<int32_t> constant_byte_offset(const ir::Graph& graph, const Grid& grid) {
  const std::optional<double> zero = grid.zero_point ? ir::uniform_value(graph, *grid.zero_point) : 0;
  return zero ? std::optional(static_cast<int32_t>(*zero) + (grid.is_signed ? 128 : 0)) : std::nullopt;
}

}  // namespace

std::string IntegerSums::text() const {
  constexpr std::array kNames{"floats", "shorts", "bytes", "halves"};
  return fmt::format("{} {}{}", grid ? "exact" : "rounded", kNames.at(static_cast<size_t>(terms)),
                     chunk > 0 ? fmt::format(" in chunks of {}", chunk) : "");
}

std::string IntegerSums::layout(const Site& site) const {
  return fmt::format("{} in groups of {}", text(), site.product().columns);
}

std::optional<IntegerSums> plan_integer_sums(const Site& site) {
  const ir::Node& anchor = site.anchor();
  const Product sizes = site.product();
  const bool has_one_matrix = sizes.is_conv || element_count(site.operand_shape(1)) == sizes.depth * sizes.columns;
  const bool has_weights = ir::is_constant(site.graph(), anchor.inputs[1]);
  if (has_weights ? !has_one_matrix : sizes.is_conv) return std::nullopt;
  const std::optional<Grid> grid = grid_of(site.graph(), anchor.inputs[0]);
  if (grid && (site.isa.multiplies_shorts || anchor.type.dtype == DType::I32)) {
    if (std::optional<IntegerSums> exact = sums_on_grids(site, *grid)) return exact;
  }
  if (!has_weights || !may_round(site) || !rounding_pays(site)) return std::nullopt;
  return round_weights(WeightMatrix(site.graph(), site.kernel.anchor.value()),
                       site.isa.multiplies_halves ? Terms::Halves : Terms::Shorts);
}

Tensor weight_words(const ir::Graph& graph, ir::Value anchor, const IntegerSums& sums) {
  const WeightMatrix weights(graph, anchor);
  const int64_t words = sums.words(weights.group_channels());
  const int64_t bits = sums.is_split() ? 8 : 32 / sums.per_word();
  const uint32_t mask = (1U << bits) - 1;
  std::vector<float> factors(sums.column_steps.size());
  std::ranges::transform(sums.column_steps, factors.begin(), inverse_or_zero);
  Tensor packed({DType::I32, {weights.taps(), words, weights.columns()}});
  weights.for_each_run([&](int64_t k, int64_t channel, int64_t first, std::span<const float> run) {
    const int64_t in_tap = k % weights.group_channels();
    const int64_t field = sums.is_split() ? in_tap + in_tap / sums.chunk * sums.chunk : in_tap;
    const int64_t row = k / weights.group_channels() * words + field * bits / 32;
    const int64_t shift = field * bits % 32;
    const int64_t to_high_bytes = sums.is_split() ? sums.chunk / 4 * weights.columns() : 0;
    const float factor = sums.grid ? 1 : inverse_or_zero(sums.gains[channel]);
    int32_t* const out = packed.mutable_data<int32_t>() + row * weights.columns() + first;
    for (size_t i = 0; i < run.size(); ++i) {
      const float steps = run[i] * factor * factors[first + i];
      const uint32_t whole = sums.terms == Terms::Halves ? float_to_half(steps / kColumnStepsInHalf)
                                                         : static_cast<uint32_t>(nearest_integer(steps));
      out[i] |= static_cast<int32_t>((whole & mask) << shift);
      if (to_high_bytes > 0) out[i + to_high_bytes] |= static_cast<int32_t>((whole >> 8 & mask) << shift);
    }
  });
  return packed;
}

std::string print_byte_offset(const Site& site, const IntegerSums& sums, std::string& statements) {
  if (sums.terms != Terms::Bytes) return "0";
  const Grid& grid = sums.grid.value();
  if (const std::optional<int32_t> offset = constant_byte_offset(site.graph(), grid)) return std::to_string(*offset);
  const ir::Value zero_point = grid.zero_point.value();
  const std::string name = site.signature.fresh_name("zero");
  statements += print_read(site, zero_point, Coordinates(site.graph()[zero_point].type.rank()), name);
  return fmt::format("((i32){} + {})", name, grid.is_signed ? 128 : 0);
}

std::string print_integer_result(const Context& context, const IntegerSums& sums, const Index& column,
                                 const std::string& row_step) {
  std::string statements;
  std::string whole = "(ivec)sum";
  if (sums.terms == Terms::Bytes) {
    const std::optional<int32_t> known = constant_byte_offset(context.graph(), sums.grid.value());
    const std::string factor = known ? "" : print_byte_offset(context, sums, statements) + " * ";
    if (known != 0) {
      whole += fmt::format(" - {}load_integers({} + ({}))", factor,
                           place_column_totals(context, sums, known.value_or(1)).name, column.text());
    }
  }
  if (context.anchor().type.dtype == DType::I32) return fmt::format("{}const ivec result = {};", statements, whole);
  if (sums.right_grid) {
    const float step = sums.grid.value().step * sums.right_grid->step;
    return fmt::format("const vec result = to_float({}) * {};", whole, float_literal(step));
  }
  std::vector<float> steps = sums.column_steps;
  const bool has_halves = sums.terms == Terms::Halves;
  const float left_step = sums.grid ? sums.grid->step : (has_halves ? kRowStepsInHalf * kColumnStepsInHalf : 1);
  for (float& step : steps) step *= left_step;
  const std::string name = fmt::format("{} steps times {}", sums.layout(context), left_step);
  return fmt::format("{}const vec result = {} * (load({} + ({})){});", statements,
                     has_halves ? "sum" : "to_float(" + whole + ")", place_numbers(context, name, steps), column.text(),
                     sums.grid ? "" : " * " + row_step);
}

}  // namespace modelc::codegen::cpu
