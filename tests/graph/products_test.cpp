// The blocked products against the definitions, on sizes that leave every block and tile ragged.
#include <numeric>

#include "base/half.h"
#include "graph/tensors.h"

namespace modelc::ir {
namespace {

using namespace graph_testing;

// `wide` in the storage type `dtype`, which holds its values exactly.
Tensor stored_as(const Tensor& wide, DType dtype) {
  if (compute_type(dtype) == dtype) return wide;
  std::vector<uint16_t> bits;
  for (const double value : values_of(wide)) {
    const auto single = static_cast<float>(value);
    bits.push_back(dtype == DType::F16 ? float_to_half(single) : std::bit_cast<uint32_t>(single) >> 16);
  }
  return Tensor::of({dtype, wide.shape()}, bits);
}

// Operands are [batch, batch, rows, columns].
std::vector<double> defined_product(const Tensor& a, const Tensor& b, const Shape& shape) {
  const std::vector<double> left = values_of(a);
  const std::vector<double> right = values_of(b);
  const auto start = [](const Shape& of, int64_t i, int64_t j) {
    return (i % of[0] * of[1] + j % of[1]) * of[2] * of[3];
  };
  const int64_t depth = a.shape()[3];
  std::vector<double> sums(element_count(shape));
  for (int64_t at = 0; at < std::ssize(sums); ++at) {
    const int64_t matrix = at / (shape[2] * shape[3]);
    const double* row =
        &left[start(a.shape(), matrix / shape[1], matrix % shape[1]) + at / shape[3] % shape[2] * depth];
    const double* column = &right[start(b.shape(), matrix / shape[1], matrix % shape[1]) + at % shape[3]];
    for (int64_t k = 0; k < depth; ++k) sums[at] += row[k] * column[k * shape[3]];
  }
  return sums;
}

std::vector<double> defined_convolution(const Tensor& image, const Tensor& weights, const Conv& op,
                                        const Shape& shape) {
  const std::vector<double> pixels = values_of(image);
  const std::vector<double> taps = values_of(weights);
  const Shape& in = image.shape();
  const Shape& kernel = weights.shape();
  std::vector<double> sums(element_count(shape));
  for (int64_t at = 0; at < std::ssize(sums); ++at) {
    const int64_t output = at % shape[3];
    const int64_t pixel = at / shape[3];
    for (int64_t k = 0; k < kernel[0] * kernel[1] * kernel[2]; ++k) {
      const int64_t y =
          pixel / shape[2] % shape[1] * op.stride[0] + k / kernel[2] / kernel[1] * op.dilation[0] - op.pad_before[0];
      const int64_t x = pixel % shape[2] * op.stride[1] + k / kernel[2] % kernel[1] * op.dilation[1] - op.pad_before[1];
      if (y < 0 || y >= in[1] || x < 0 || x >= in[2]) continue;
      const int64_t channel = output / (shape[3] / op.groups) * kernel[2] + k % kernel[2];
      sums[at] += pixels[((pixel / shape[2] / shape[1] * in[1] + y) * in[2] + x) * in[3] + channel] *
                  taps[k * shape[3] + output];
    }
  }
  return sums;
}

constexpr std::array kProductStorage{DType::F32, DType::F16, DType::BF16, DType::F64, DType::I32};

TEST(EvaluatorProducts, MatMulMatchesItsDefinition) {
  const std::vector<std::pair<Shape, Shape>> cases{{{1, 1, 1, 1}, {1, 1, 1, 1}},     {{1, 1, 1, 259}, {1, 1, 259, 147}},
                                                   {{1, 1, 293, 9}, {1, 1, 9, 133}}, {{2, 3, 7, 130}, {1, 1, 130, 33}},
                                                   {{2, 1, 5, 6}, {1, 3, 6, 17}},    {{1, 1, 4, 3}, {2, 2, 3, 64}}};
  for (const DType dtype : kProductStorage) {
    for (const auto& [left, right] : cases) {
      SCOPED_TRACE(modelc::to_string(TensorType{dtype, right}));
      const Tensor a = small_integers(left, 1, compute_type(dtype));
      const Tensor b = small_integers(right, 2, compute_type(dtype));
      Sketch sketch;
      const Value weights = sketch.builder.constant(stored_as(b, dtype));
      const Tensor product = sketch.result(sketch.builder.matmul(sketch.given(a), weights));
      ASSERT_EQ(values_of(product), defined_product(a, b, product.shape()));
    }
  }
}

TEST(EvaluatorProducts, EveryHalfIsWidenedExactly) {
  std::vector<uint16_t> halves(1 << 16);
  std::iota(halves.begin(), halves.end(), 0);
  const Tensor weights = Tensor::of({DType::F16, {1, std::ssize(halves)}}, halves);
  const Tensor product = evaluate(MatMul{}, {floats({1, 1}, {1}), weights}, {DType::F32, weights.shape()});
  EXPECT_THAT(values_of(product), ::testing::Pointwise(::testing::NanSensitiveDoubleEq(), values_of(weights)));
}

TEST(EvaluatorProducts, ConvMatchesItsDefinition) {
  struct Case {
    Shape image;
    Shape weights;
    Conv op;
  };
  const std::vector<Case> cases{
      {{2, 5, 7, 9}, {1, 1, 9, 35}, {}},
      {{1, 5, 7, 3}, {1, 1, 3, 5}, {.stride = {2, 1}, .pad_after = {0, 1}}},
      {{2, 9, 8, 15}, {3, 4, 15, 7}, {.stride = {2, 1}, .dilation = {1, 2}, .pad_before = {1, 3}, .pad_after = {2, 0}}},
      {{1, 6, 6, 37}, {3, 3, 1, 37}, {.pad_before = {1, 1}, .pad_after = {1, 1}, .groups = 37}},
      {{1, 8, 8, 5}, {7, 7, 1, 10}, {.stride = {2, 2}, .pad_before = {3, 3}, .pad_after = {3, 3}, .groups = 5}},
      {{1, 4, 4, 6}, {1, 1, 2, 15}, {.groups = 3}},
      {{1, 4, 4, 6}, {2, 2, 3, 4}, {.groups = 2}}};
  for (const DType dtype : kProductStorage) {
    for (const Case& test : cases) {
      SCOPED_TRACE(modelc::to_string(TensorType{dtype, test.weights}));
      const Tensor image = small_integers(test.image, 3, compute_type(dtype));
      const Tensor weights = small_integers(test.weights, 4, compute_type(dtype));
      Sketch sketch;
      const Value stored = sketch.builder.constant(stored_as(weights, dtype));
      const Tensor result = sketch.result(sketch.builder.conv(sketch.given(image), stored, test.op));
      ASSERT_EQ(values_of(result), defined_convolution(image, weights, test.op, result.shape()));
    }
  }
}

TEST(EvaluatorProducts, ALargeImageIsConvolvedInParts) {
  const Tensor image = small_integers({1, 120, 100, 8}, 5);
  const Tensor weights = small_integers({5, 5, 8, 1}, 6);
  Sketch sketch;
  const Value stored = sketch.builder.constant(weights);
  const Tensor result = sketch.result(sketch.builder.conv(sketch.given(image), stored, {}));
  EXPECT_EQ(values_of(result), defined_convolution(image, weights, {}, result.shape()));
}

}  // namespace
}  // namespace modelc::ir
