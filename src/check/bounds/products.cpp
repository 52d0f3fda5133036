// Whatever moves a product's operands moves each result by at most the length of the change to its row times the
// length of its column, and the other way round (Cauchy and Schwarz). Lengths cost far less than a second product.
#include <algorithm>
#include <numeric>
#include <type_traits>

#include "base/half.h"
#include "check/bounds/rules.h"

namespace modelc::check {
namespace {

// Minimal filtering works on four rows at once, and multiplies inputs and sums by up to 8 on the way.
constexpr int64_t kMixedRows = 3;
constexpr float kMixingGrowth = 8;

// A folded norm rounds each weight times its gain, and not the row. Those roundings do not depend on the row, so their
// sum is that of random errors: under one rounding of a typical result. This many are allowed, and one of the result
// itself for a term that outweighs the others.
constexpr float kFoldedRoundings = 12;

// A run of n halves may be off by so many times the root of n roundings, which is 13 times its typical error.
constexpr float kHalfRunRoundings = 4;

// Never less than the square, even where that underflows.
float square_of(float x) { return x == 0 ? 0 : x * x + std::numeric_limits<float>::min(); }

const float* squares_of_halves() {
  static const std::vector<float> kSquares = [] {
    std::vector<float> squares(1 << 16);
    for (size_t bits = 0; bits < squares.size(); ++bits)
      squares[bits] = square_of(half_to_float(static_cast<uint16_t>(bits)));
    return squares;
  }();
  return kSquares.data();
}

struct Itself {
  float operator()(float x, float /*slack*/) const { return x; }
};

// What rounding to a half does to a number that is within `slack` of x.
float change_as_half(float x, float slack) {
  const float reach = std::abs(x) + slack;
  if (!(reach <= kLargestHalf)) return kUnknown;
  return slack > 0 ? kHalfRounding * reach + kLeastHalf : std::abs(half_to_float(float_to_half(x)) - x);
}

// The length of each column of size(value, slack) over the second operand, whose matrices have `depth` rows. Weights
// are read as they are stored, since they are most of a model.
template <typename Size>
Tensor column_lengths(const Estimate& operand, int64_t depth, const Shape& shape, const Size& size) {
  constexpr int64_t kStrip = 256;
  const bool is_half = operand.value.dtype() == DType::F16;
  const Tensor values = is_half ? operand.value.aligned() : as_floats(operand.value);
  const int64_t columns = shape.back();
  const int64_t strips = ceil_div(columns, kStrip);
  Tensor lengths({DType::F32, shape});
  ir::eval::for_ranges(
      lengths.elements() / columns * strips, depth * std::min(columns, kStrip), [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t first = task % strips * kStrip;
          const int64_t count = std::min(kStrip, columns - first);
          float* const sums = lengths.mutable_data<float>() + task / strips * columns + first;
          for (int64_t k = 0; k < depth; ++k) {
            const int64_t start = (task / strips * depth + k) * columns + first;
            const uint16_t* const halves = is_half ? values.data<uint16_t>() + start : nullptr;
            if (is_half && std::is_same_v<Size, Itself>) {
              const float* const squares = squares_of_halves();
              for (int64_t j = 0; j < count; ++j) sums[j] += squares[halves[j]];
              continue;
            }
            const float* const floats = is_half ? nullptr : values.data<float>() + start;
            const float* const slacks = operand.slack ? operand.slack->data<float>() + start : nullptr;
            for (int64_t j = 0; j < count; ++j) {
              sums[j] +=
                  square_of(size(is_half ? half_to_float(halves[j]) : floats[j], slacks != nullptr ? slacks[j] : 0));
            }
          }
          std::transform(sums, sums + count, sums, [](float sum) { return std::sqrt(sum); });
        }
      });
  return lengths;
}

// Each row's length times each column's, in the result's shape.
Tensor outer_product(const ir::Node& node, const Tensor& rows, const Tensor& columns) {
  const ir::Map multiply{ir::Fn::Mul};
  const auto* conv = node.as<ir::Conv>();
  if (conv == nullptr) return ir::evaluate(multiply, {rows, columns}, {DType::F32, node.type.shape});
  const int64_t pixels = rows.elements() / conv->groups;
  const int64_t outputs = node.type.shape.back() / conv->groups;
  return ir::evaluate(multiply,
                      {rows.reshaped({pixels, conv->groups, 1}), columns.reshaped({1, conv->groups, outputs})},
                      {DType::F32, {pixels, conv->groups, outputs}})
      .reshaped(node.type.shape);
}

// Sums in halves, in chains of so many additions, with each result rounded. A partial sum is about as large as
// the root of the sum of the terms' squares, or as the result if the terms have one sign. Sums whose roundings all lean
// one way can pass this bound, and do need float32. Products under the least normal half may vanish,
// which for scaled operands is far less than one of their steps.
Tensor half_run_slack(const ir::Node& node, const std::vector<Estimate>& operands, const Tensor& result, int64_t depth,
                      const Arithmetic& arithmetic) {
  const auto squares = [](const Estimate& operand) {
    return each_element({operand.value}, [](float x, float /*slack*/) { return x * x; });
  };
  const Tensor sizes = ir::evaluate(node.op, {squares(operands[0]), squares(operands[1])}, result.type());
  const float roundings = kHalfRounding * kHalfRunRoundings * std::sqrt(static_cast<float>(arithmetic.half_additions));
  const float vanished =
      (arithmetic.short_sums ? 0 : kLeastNormalHalf) * std::min(static_cast<float>(depth), roundings_in_sum(depth));
  return each_element({result, sizes},
                      [=](float y, float size) { return roundings * (std::sqrt(size) + std::abs(y) / 2) + vanished; });
}

}  // namespace

Tensor row_lengths(const ir::Node& node, const Tensor& squares, const Shape& weights, bool mixes_rows) {
  Shape shape = squares.shape();
  const auto* conv = node.as<ir::Conv>();
  shape.back() = conv != nullptr ? conv->groups : 1;
  const int64_t length = squares.shape().back() / shape.back();
  Tensor sums = length == 1 ? squares : tabulate(shape, [&](int64_t row) {
    const float* const first = squares.data<float>() + row * length;
    return static_cast<float>(std::accumulate(first, first + length, 0.0));
  });
  if (conv != nullptr) {
    ir::Conv window = *conv;
    const int64_t more = mixes_rows ? kMixedRows * conv->stride[0] : 0;
    window.pad_before[0] += more * conv->dilation[0];
    window.pad_after[0] += more * conv->dilation[0];
    const Tensor ones = tabulate({weights[0] + 2 * more, weights[1], 1, conv->groups}, [](int64_t) { return 1.0F; });
    const Shape& result = node.type.shape;
    sums = ir::evaluate(window, {sums, ones}, {DType::F32, {result[0], result[1], result[2], conv->groups}});
  }
  return ir::evaluate(ir::Map{ir::Fn::Sqrt}, {sums}, sums.type());
}

Tensor product_slack(const ir::Node& node, const std::vector<Estimate>& operands, bool has_weights,
                     const Tensor& result, const Arithmetic& arithmetic) {
  const Estimate& left = operands[0];
  const Estimate& right = operands[1];
  if (right.value.elements() == 0 || left.value.elements() == 0) return Tensor({DType::F32, result.shape()});
  const bool is_conv = node.is<ir::Conv>();
  const int64_t depth = is_conv ? right.value.elements() / result.shape().back() : left.value.shape().back();
  Shape columns_shape = is_conv ? Shape{1, result.shape().back()} : right.value.shape();
  columns_shape[columns_shape.size() - 2] = 1;

  const bool is_single = result.dtype() == DType::F32;
  const bool mixes_rows = arithmetic.mixes_rows && is_conv;
  const float rounding = rounding_of(result.dtype());
  const float summing = rounding * roundings_in_sum(depth) * (mixes_rows ? kMixingGrowth : 1);
  const auto rows_of = [&](const auto& size) {
    const Tensor squares = each_element(left, [&](float x, float slack) { return square_of(size(x, slack)); });
    return row_lengths(node, squares, right.value.shape(), mixes_rows);
  };

  const bool rounds_left = is_single && arithmetic.rounds_operands;
  const float folding = std::min(1.0F, kFoldedRoundings / std::sqrt(static_cast<float>(depth)));
  const float rounded_share = arithmetic.folds_norm ? folding : 1;
  const auto left_change = [=](float x, float slack) {
    return slack + summing * std::abs(x) + (rounds_left ? rounded_share * change_as_half(x, slack) : 0);
  };
  Tensor columns = column_lengths(right, depth, columns_shape, Itself{});
  if (arithmetic.pairs_sums) {
    const float longest = *std::max_element(columns.data<float>(), columns.data<float>() + columns.elements());
    columns = tabulate(columns_shape, [=](int64_t /*i*/) { return longest; });
  }
  Tensor slack = outer_product(node, rows_of(left_change), columns);

  const bool is_half = right.value.dtype() == DType::F16;
  const bool rounds_right =
      is_single && !is_half && (has_weights ? arithmetic.rounds_weights : arithmetic.rounds_operands);
  const bool flushes = has_weights && arithmetic.flushes_weights;
  if (right.slack || rounds_right || flushes || arithmetic.folds_norm) {
    const auto right_change = [=](float x, float given) {
      // Weights that a half cannot hold stay as they are.
      const bool rounds = rounds_right && (!has_weights || std::abs(x) <= kLargestHalf);
      if (flushes && std::abs(x) < kLeastNormalHalf) return std::abs(x);
      return given + (rounds ? change_as_half(x, given) : 0) + (arithmetic.folds_norm ? 2 * kLeastHalf : 0);
    };
    const Tensor rows = rows_of([](float x, float given) { return std::abs(x) + given; });
    const Tensor more = outer_product(node, rows, column_lengths(right, depth, columns_shape, right_change));
    slack = ir::evaluate(ir::Map{ir::Fn::Add}, {slack, more}, slack.type());
  }
  if (arithmetic.short_sums) {
    const Tensor more = short_sums_slack(node, left.value, right.value.shape(), result, *arithmetic.short_sums);
    slack = ir::evaluate(ir::Map{ir::Fn::Add}, {slack, more}, slack.type());
  }
  if (arithmetic.half_additions > 0) {
    const Tensor more = half_run_slack(node, operands, result, depth, arithmetic);
    slack = ir::evaluate(ir::Map{ir::Fn::Add}, {slack, more}, slack.type());
  }
  const float leaning = rounding * static_cast<float>(depth) + (arithmetic.folds_norm ? kHalfRounding : 0);
  return each_element({result, slack}, [=](float y, float given) {
    return known_or_not(given + leaning * std::abs(y) + (given > 0 && rounding > 0 ? kUnderflow : 0));
  });
}

}  // namespace modelc::check
