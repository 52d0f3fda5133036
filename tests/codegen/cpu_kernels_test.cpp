// Every template against the evaluator, on sizes that leave ragged tiles, at each vector width.
#include <cmath>
#include <functional>
#include <random>

#include "base/half.h"
#include "codegen/cpu/kernels/minimal_filter.h"
#include "codegen/cpu/kernels/pairing.h"
#include "codegen/cpu/kernels/register_tile.h"
#include "codegen/run_on_cpu.h"
#include "graph/tensors.h"

namespace modelc::codegen_testing {
namespace {

using codegen::cpu::Isa;
using codegen::cpu::isa_named;
using graph_testing::small_integers;
using ir::Fn;

// The tiles of AVX-512, with AMD's paired sums or Intel's AMX, and of NEON with or without halves run on any processor,
// in portable vectors.
Isa isa_for_test(const std::string& name) {
  Isa isa = isa_named("native");
  isa.outruns_cache = name == "native" && isa.has("f16c");
  isa.has_slow_shorts = false;
  if (name == "native") return isa;
  isa.features.clear();
  isa.lanes = name == "narrow" || name == "halves" ? 4 : 16;
  isa.registers = 32;
  isa.has_spare_adders = name == "wide";
  isa.multiplies_halves = name == "halves";
  isa.multiplies_shorts = !isa.multiplies_halves;
  isa.multiplies_bytes = isa.lanes == 16;
  isa.has_matrix_unit = name == "matrix";
  return isa;
}

// change(row, column, a normally distributed number)
Tensor normal_matrix(const Shape& shape, const std::function<double(int64_t, int64_t, double)>& change) {
  std::mt19937 random(shape[0] * shape[1]);
  std::normal_distribution<double> normal;
  std::vector<double> values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = change(i / shape[1], i % shape[1], normal(random));
  return graph_testing::floats(shape, values);
}

class CpuKernels : public testing::TestWithParam<std::string> {
 protected:
  ir::Value given(const Shape& shape, DType dtype = DType::F32) {
    return sketch.given(small_integers(shape, ++seed, dtype));
  }
  ir::Value floats(const Shape& shape) { return b.constant(small_integers(shape, ++seed)); }
  ir::Value halves(const Shape& shape) {
    const Tensor wide = small_integers(shape, ++seed);
    Tensor narrow({DType::F16, shape});
    std::transform(wide.data<float>(), wide.data<float>() + wide.elements(), narrow.mutable_data<uint16_t>(),
                   float_to_half);
    return b.constant(narrow);
  }
  ir::Value trained(const Shape& shape) {
    return b.constant(
        normal_matrix({1, element_count(shape)}, [](int64_t, int64_t, double x) { return x; }).reshaped(shape));
  }
  ir::Value with_epilogue(ir::Value y) {
    return b.map(Fn::Relu, {b.map(Fn::Add, {b.map(Fn::Mul, {y, floats({b.shape(y).back()})}), given(b.shape(y))})});
  }

  // All of `results` are compiled together, and output i is the one at fault in a failure that names i.
  void expect_same(const std::vector<ir::Value>& results, double absolute = 0, double relative = 0) {
    for (size_t i = 0; i < results.size(); ++i) {
      b.output(std::to_string(i), results[i]);
      sketch.buffers[std::to_string(i)] = Tensor(b.type(results[i]));
    }
    ir::Buffers expected = sketch.buffers;
    ir::evaluate(sketch.graph, expected);
    run_on_cpu(sketch.graph, isa_for_test(GetParam()), sketch.buffers, precision);
    for (const auto& [name, tensor] : expected) {
      const Tensor& actual = sketch.buffers.at(name);
      for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
        const double want = tensor.double_at(i);
        const double got = actual.double_at(i);
        if (got == want || (std::isnan(got) && std::isnan(want))) continue;
        ASSERT_NEAR(got, want, std::isfinite(want) ? absolute + relative * std::abs(want) : 0) << name << " at " << i;
      }
    }
  }

  graph_testing::Sketch sketch;
  ir::Builder& b = sketch.builder;
  unsigned seed = 0;
  codegen::Precision precision = codegen::Precision::Fp32;
};

TEST_P(CpuKernels, MatrixProducts) {
  expect_same({
      with_epilogue(b.matmul(given({1, 64}), halves({64, 301}))),
      b.matmul(given({3, 37}), floats({37, 1})),
      with_epilogue(b.matmul(given({2, 203, 19}), halves({19, 53}))),
      b.matmul(given({19, 2050}), halves({2050, 70})),
      b.matmul(b.transpose(given({17, 29}), {1, 0}), b.transpose(halves({21, 17}), {1, 0})),
      b.matmul(given({2, 3, 11, 9}), b.transpose(given({2, 1, 23, 9}), {0, 1, 3, 2})),
      b.matmul(b.concat({given({1, 7, 5}), given({1, 7, 14})}, 2), floats({3, 19, 18})),
      with_epilogue(b.matmul(given({1013, 7}), floats({7, 101}))),
      b.cast(b.matmul(given({5, 4}), floats({4, 9})), DType::I16),
  });
}

// Rows, steps and columns each have sizes of their own, which the epilogue divides out. Rounding errors grow as the
// root of the depth, so it divides that out too.
TEST_P(CpuKernels, ProductsAreAccurateAtAnyScale) {
  const auto row_size = [](int64_t m) { return std::pow(10, m % 9 * 5 - 20); };
  const auto step_size = [](int64_t k) { return std::pow(10, k % 7); };
  const auto column_size = [](int64_t n) { return std::pow(0.1, n % 5); };
  std::vector<ir::Value> results;
  for (const Shape& sizes : {Shape{67, 200, 181}, Shape{65, 2080, 90}, Shape{70, 120, 283}}) {
    const int64_t depth = sizes[1];
    const Tensor x = normal_matrix({sizes[0], depth}, [&](int64_t m, int64_t k, double number) {
      const std::array kinds{number, std::abs(number), 1.0, k < 2 ? std::sqrt(depth) : 1e-4 * number, 0.0};
      return m == 7 && k == 3 ? NAN : kinds.at(m % kinds.size()) * row_size(m) * step_size(k);
    });
    const Tensor w = normal_matrix({depth, sizes[2]}, [&](int64_t k, int64_t n, double number) {
      return k == 9 || n == 11 ? 0 : number / std::sqrt(depth) / step_size(k) * column_size(n);
    });
    ASSERT_TRUE(codegen::cpu::pair_weights(w));
    ASSERT_TRUE(choose_paired_tile(isa_for_test("wide"), sizes[0], ceil_div(sizes[2], 16), depth));
    const Tensor size = normal_matrix({sizes[0], sizes[2]}, [&](int64_t m, int64_t n, double) {
      return row_size(m) * column_size(n) * std::sqrt(depth);
    });
    results.push_back(b.map(Fn::Div, {b.matmul(sketch.given(x), b.constant(w)), sketch.given(size)}));
  }
  expect_same(results, 2e-6);
}

TEST_P(CpuKernels, AZeroWeightShieldsItsColumnFromAHugeInput) {
  const Tensor x = normal_matrix({64, 128}, [](int64_t, int64_t k, double number) { return k == 0 ? 1e20 : number; });
  const Tensor w =
      normal_matrix({128, 192}, [](int64_t k, int64_t n, double number) { return k == 0 && n > 0 ? 0 : number; });
  expect_same({b.matmul(sketch.given(x), b.constant(w))}, 1e-4, 1e-5);
}

TEST_P(CpuKernels, DenseConvolutions) {
  const ir::Value planar = b.transpose(b.cast(given({1, 5, 13, 37}, DType::U8), DType::F32), {0, 2, 3, 1});
  expect_same({
      with_epilogue(b.conv(given({2, 9, 14, 19}), halves({3, 3, 19, 21}), {.pad_before = {1, 1}, .pad_after = {1, 1}})),
      b.conv(b.map(Fn::Sub, {planar, floats({5})}), halves({3, 3, 5, 8}), {.stride = {2, 2}, .pad_before = {1, 1}}),
      b.conv(given({1, 11, 9, 40}), given({2, 3, 20, 34}), {.dilation = {3, 2}, .pad_after = {4, 1}, .groups = 2}),
      b.conv(given({1, 4, 4, 16}), halves({3, 3, 16, 2}), {{1, 1}, {3000, 3000}, {3000, 3000}, {3000, 3000}}),
      b.conv(given({1, 6, 6, 300}), halves({2, 2, 300, 20}), {.stride = {2, 2}}),
  });
}

TEST_P(CpuKernels, ConvolutionsByMinimalFiltering) {
  const auto planar = [&](const Shape& shape) { return b.transpose(given(shape), {0, 2, 3, 1}); };
  const auto layer = [&](ir::Value x, ir::Value weights, const ir::Conv& conv) {
    return with_epilogue(b.conv(x, weights, conv));
  };
  expect_same(
      {
          layer(given({2, 23, 14, 19}), trained({3, 3, 19, 53}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}}),
          layer(given({1, 15, 301, 40}), trained({3, 3, 40, 9}), {{2, 2}, {1, 1}, {1, 1}, {1, 1}}),
          layer(planar({1, 7, 16, 1101}), trained({3, 3, 7, 8}), {{2, 2}, {1, 1}, {0, 1}, {1, 0}}),
          layer(planar({2, 3, 50, 67}), trained({5, 5, 3, 21}), {{2, 1}, {1, 2}, {2, 19}, {2, 3}}),
          layer(given({1, 24, 21, 40}), trained({2, 3, 20, 36}), {{1, 1}, {1, 1}, {5, 0}, {2, 2}, 2}),
          layer(given({1, 28, 30, 17}), trained({6, 1, 17, 140}), {{2, 3}, {1, 1}, {1, 0}, {1, 0}}),
      },
      2e-3);
}

TEST_P(CpuKernels, WithoutABiasAWindowOfZerosGivesZero) {
  const Tensor x = normal_matrix({24, 266}, [](int64_t y, int64_t, double number) { return y % 5 == 0 ? number : 0; });
  const ir::Value y =
      b.conv(sketch.given(x.reshaped({1, 24, 14, 19})), trained({3, 3, 19, 53}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}});
  expect_same({b.map(Fn::Equal, {y, b.scalar(DType::F32, 0)})});
}

TEST_P(CpuKernels, WeightsOfFewValuesKeepExactSums) {
  const auto whole = [](double most) {
    return [most](int64_t, int64_t, double x) { return std::round(most * std::abs(x)) + 1; };
  };
  const ir::Value x = sketch.given(normal_matrix({64, 128}, whole(9000)));
  expect_same({with_epilogue(b.conv(given({1, 23, 14, 19}), floats({3, 3, 19, 53}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}})),
               b.matmul(x, b.constant(normal_matrix({128, 192}, whole(2))))});
}

TEST(MinimalFilter, GivesThePlainSums) {
  for (const auto& [taps, stride] : {std::pair{2, 1}, {3, 1}, {3, 2}, {4, 2}, {5, 2}, {6, 2}}) {
    const codegen::cpu::MinimalFilter filter = codegen::cpu::minimal_filter(taps, stride).value();
    const size_t products = filter.inputs.size();
    EXPECT_LT(products, 4 * taps);
    for (int output = 0; output < 4; ++output) {
      for (int tap = 0; tap < taps; ++tap) {
        for (int input = 0; input < std::ssize(filter.inputs); ++input) {
          double factor = 0;
          for (size_t p = 0; p < products; ++p) {
            factor += filter.outputs[output][p] * filter.taps[std::min(p, filter.taps.size() - 1)][tap] *
                      filter.inputs[p][input];
          }
          EXPECT_NEAR(factor, input == output * stride + tap, 1e-12) << taps << " taps, stride " << stride;
        }
      }
    }
  }
}

TEST_P(CpuKernels, DepthwiseAndGroupedConvolutions) {
  const auto same = [](int64_t pad, int64_t stride, int64_t groups) {
    return ir::Conv{{stride, stride}, {1, 1}, {pad, pad}, {pad, pad}, groups};
  };
  expect_same({
      with_epilogue(b.conv(given({2, 7, 37, 21}), halves({3, 3, 1, 21}), same(1, 1, 21))),
      b.conv(given({1, 9, 20, 12}), halves({3, 3, 1, 24}), same(1, 2, 12)),
      with_epilogue(b.conv(given({1, 19, 23, 40}), halves({7, 7, 1, 80}), same(3, 2, 40))),
      b.conv(given({1, 4, 8, 19}), floats({7, 7, 1, 19}), same(3, 1, 19)),
      b.conv(given({1, 8, 30, 14}), floats({2, 9, 2, 21}), {{3, 1}, {2, 2}, {5, 0}, {4, 3}, 7}),
  });
}

TEST_P(CpuKernels, ReductionsAndRows) {
  const ir::Value x = given({3, 5, 37});
  expect_same({b.reduce(ir::Combine::Sum, x, {1}), b.reduce(ir::Combine::Max, x, {0, 2}),
               b.reduce(ir::Combine::Min, given({7, 3}), {1}), b.reduce(ir::Combine::Sum, given({20011}), {0}),
               with_epilogue(b.layer_norm(x, 1e-5F)), b.softmax(b.transpose(x, {0, 2, 1})), b.softmax(x),
               b.scan(ir::Combine::Sum, x), b.arg_sort(x, true), b.arg_sort(x, false),
               b.scatter(given({6, 5}), given({9}, DType::I64), given({9, 5}), ir::Combine::Sum)},
              1e-5);
}

TEST_P(CpuKernels, MovedElements) {
  const ir::Value x = given({4, 6, 35});
  expect_same({b.map(Fn::Neg, {b.slice(x, 2, 1, 17, 2)}), b.slice(x, 2, 34, 35, -1), b.slice(x, 1, 1, 4),
               b.concat({x, given({4, 6, 16}), x}, 2), b.concat({given({3, 32}), given({3, 5})}, 1),
               b.pad(x, {0, 2, 0}, {1, 0, 0}, b.scalar(DType::F32, 9)), b.pad(x, {0, 0, 3}, {0, 0, 2}, given({})),
               b.gather(x, given({2, 3}, DType::I32), 1), b.gather(x, given({19}, DType::I64), 2),
               b.reshape(b.transpose(x, {2, 0, 1}), {14, 60}), b.slice(given({3, 200}, DType::U8), 1, 3, 131),
               b.map(Fn::Select, {b.map(Fn::Less, {x, given({6, 1})}), x, given({35})})});
}

TEST_P(CpuKernels, TransposedAndShuffledChannels) {
  const auto shuffled = [&](ir::Value first, ir::Value second) {
    const int64_t half = b.shape(first).back();
    return b.reshape(b.transpose(b.reshape(b.concat({first, second}, 1), {5, 2, half}), {0, 2, 1}), {5, 2 * half});
  };
  const ir::Value once = shuffled(given({5, 29}), given({5, 29}));
  const ir::Value twice = shuffled(b.slice(shuffled(given({5, 58}), given({5, 58})), 1, 0, 58), given({5, 58}));
  expect_same({b.slice(once, 1, 29, 29), b.matmul(b.slice(twice, 1, 58, 58), floats({58, 9})), twice,
               b.map(Fn::Neg, {b.transpose(given({2, 5, 7, 21}), {0, 3, 1, 2})}), b.transpose(given({9, 37}), {1, 0}),
               b.concat({b.transpose(given({32, 6}), {1, 0}), b.transpose(given({11, 6}), {1, 0})}, 1)});
}

TEST_P(CpuKernels, LeastAndLargestKeepANaN) {
  const ir::Value x = sketch.given(
      normal_matrix({40, 37}, [](int64_t m, int64_t k, double number) { return m == k && m % 3 == 0 ? NAN : number; }));
  expect_same({b.reduce(ir::Combine::Min, x, {0}), b.reduce(ir::Combine::Max, x, {1}), b.map(Fn::Min, {x, given({37})}),
               b.map(Fn::Max, {given({37}), x})});
}

TEST_P(CpuKernels, LocalNamesNeverHideTypes) {
  ir::Value x = given({4, 3}, DType::I32);
  for (int i = 0; i < 8; ++i) x = b.map(Fn::Sub, {b.gather(x, given({4}, DType::I32), 0), b.scalar(DType::I32, -1)});
  std::vector<ir::Value> results{x};
  const ir::Value lead = given({4, 3}, DType::I8);
  for (int names_before = 0; names_before < 8; ++names_before) {
    ir::Value y = given({4, 3}, DType::I8);
    for (int i = 0; i < names_before; ++i) y = b.map(Fn::Neg, {y});
    results.push_back(
        b.map(Fn::Add, {b.map(Fn::Add, {y, b.gather(lead, given({4}, DType::I64), 0)}), b.scalar(DType::I8, -1)}));
  }
  expect_same(results);
}

TEST_P(CpuKernels, EqualSquaresCancel) {
  std::vector<ir::Value> results;
  for (const DType dtype : {DType::F32, DType::F64}) {
    const Tensor values = graph_testing::tensor_of(dtype, {5}, {0.1, 0.3, 1.7, 2.9, 1e3 / 7});
    const auto square = [&](ir::Value x) { return b.map(Fn::Mul, {x, x}); };
    results.push_back(b.map(Fn::Sub, {square(sketch.given(values)), square(sketch.given(values))}));
  }
  expect_same(results);
}

Tensor sweep_with_extremes() {
  std::vector<double> values{NAN, -0.0, 1e-30, -1e-6, 88.5, 89.5, -87, -88.5, -100, -120, 3e38, -3e38};
  for (int i = -4000; i <= 4000; ++i) values.push_back(i / 400.0);
  return graph_testing::floats({std::ssize(values)}, values);
}

TEST_P(CpuKernels, VectorMathIsAccurateRelativeToItsResult) {
  const ir::Value x = sketch.given(sweep_with_extremes());
  std::vector<ir::Value> results;
  for (const Fn fn : {Fn::Exp, Fn::Sigmoid, Fn::Tanh, Fn::Erf, Fn::Sqrt, Fn::Relu, Fn::Round, Fn::Log}) {
    results.push_back(b.map(fn, {x}));
  }
  expect_same(results, 1e-37, 4e-6);
}

TEST_P(CpuKernels, GeluIsAccurateInAbsoluteTerms) {
  const ir::Value x = sketch.given(sweep_with_extremes());
  expect_same({b.map(Fn::GeluErf, {x}), b.map(Fn::GeluTanh, {x})}, 2e-6, 3e-7);
}

INSTANTIATE_TEST_SUITE_P(Vectors, CpuKernels, testing::Values("native", "wide", "narrow"),
                         [](const auto& test) { return test.param; });

class CpuIntegerSums : public CpuKernels {
 protected:
  // Normally distributed, with a deviation of `size`.
  Tensor drawn(const Shape& shape, double size = 1) {
    return normal_matrix({1, element_count(shape)}, [=](int64_t, int64_t, double x) { return x * size; })
        .reshaped(shape);
  }
  ir::Value unit_weights(const Shape& shape) {
    const int64_t depth = element_count(shape) / shape.back();
    return b.constant(drawn(shape, 1 / std::sqrt(depth)));
  }

  // Any whole numbers from `least` to `most`.
  Tensor whole(const Shape& shape, DType dtype, int least, int most) {
    std::mt19937 random(++seed);
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = std::uniform_int_distribution(least, most)(random);
    return graph_testing::tensor_of(dtype, shape, values);
  }
  ir::Value bytes(const Shape& shape, DType type, DType dtype = DType::U8) {
    const int least = dtype == DType::U8 ? 0 : -128;
    return b.cast(sketch.given(whole(shape, dtype, least, least + 255)), type);
  }
  ir::Value centred(const Shape& shape, double zero, DType dtype = DType::U8) {
    return b.map(Fn::Sub, {bytes(shape, DType::I32, dtype), b.scalar(DType::I32, zero)});
  }
  ir::Value byte_weights(const Shape& shape) { return b.constant(whole(shape, DType::I32, -128, 127)); }
};

class CpuRoundedSums : public CpuIntegerSums {
 protected:
  // For results of about 1. A half has a step of 2e-3 from 2 on, and 4e-3 from 4 on.
  static double bound() { return GetParam() == "halves" ? 6e-3 : 3e-3; }
};

TEST_P(CpuRoundedSums, ProductsAndConvolutions) {
  precision = codegen::Precision::Mixed;
  const auto x = [&](const Shape& shape) { return sketch.given(drawn(shape)); };
  const ir::Value planar = b.transpose(x({1, 7, 13, 37}), {0, 2, 3, 1});
  expect_same({b.matmul(x({2, 49, 131}), unit_weights({131, 53})), b.matmul(x({37, 2304}), unit_weights({2304, 35})),
               b.matmul(x({1, 200}), unit_weights({200, 150})),
               b.conv(x({2, 5, 31, 45}), unit_weights({3, 3, 45, 37}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}}),
               b.conv(x({1, 9, 35, 140}), unit_weights({2, 3, 70, 66}), {{2, 2}, {3, 2}, {0, 2}, {4, 1}, 2}),
               b.conv(planar, unit_weights({3, 3, 7, 48}), {.stride = {2, 2}, .pad_before = {1, 1}})},
              bound());
}

// A row along a column has the largest sum that their lengths allow, and a row of one element has the largest term.
TEST_P(CpuRoundedSums, NoSumOverflowsAtAnyScale) {
  precision = codegen::Precision::Mixed;
  std::vector<ir::Value> results;
  for (const int64_t depth : {256, 16384}) {
    const auto pattern = [](int64_t i, int64_t k) { return std::array{1.0, -1.0, k == 5 ? 1.0 : 0.0, 0.0}.at(i % 4); };
    const auto row_size = [](int64_t m) { return std::pow(10, m % 5 * 6 - 12); };
    const Tensor x = normal_matrix({17, depth}, [&](int64_t m, int64_t k, double) {
      return m == 7 && k == 3 ? NAN : pattern(m, k) * row_size(m);
    });
    const Tensor w = normal_matrix({depth, 48}, [&](int64_t k, int64_t n, double number) {
      return (pattern(n, k) + (n < 4 ? 0 : 1e-3 * number)) / static_cast<double>(depth);
    });
    const Tensor size = normal_matrix({17, 1}, [&](int64_t m, int64_t, double) { return row_size(m); });
    results.push_back(b.map(Fn::Div, {b.matmul(sketch.given(x), b.constant(w)), sketch.given(size)}));
  }
  expect_same(results, bound());
}

INSTANTIATE_TEST_SUITE_P(Vectors, CpuRoundedSums, testing::Values("native", "narrow", "matrix", "halves"),
                         [](const auto& test) { return test.param; });

// Small whole numbers are exact as halves.
TEST_P(CpuIntegerSums, EveryKindOfKernelReadsALargeResultFromHalves) {
  if (!isa_for_test(GetParam()).outruns_cache) GTEST_SKIP() << "these vectors store no halves";
  precision = codegen::Precision::Mixed;
  const ir::Value image = b.matmul(given({1, 90, 91, 2}), floats({2, 33}));
  const ir::Value line = b.slice(image, 1, 1, 1);
  expect_same({line, b.scan(ir::Combine::Sum, line), b.matmul(line, floats({33, 2})), b.transpose(line, {0, 3, 1, 2}),
               b.conv(image, floats({3, 3, 1, 33}), {{4, 4}, {1, 1}, {1, 1}, {1, 1}, 33}),
               b.conv(line, floats({1, 3, 33, 4}), {}), b.reduce(ir::Combine::Max, image, {1, 2})});
}

TEST_P(CpuIntegerSums, WhatAHalfCannotHoldBecomesNaN) {
  if (!isa_for_test(GetParam()).outruns_cache) GTEST_SKIP() << "these vectors store no halves";
  const Tensor factors = normal_matrix({1, 32}, [](int64_t, int64_t n, double) { return n % 2 == 0 ? 32760 : -32736; });
  const ir::Value large = b.matmul(sketch.given(whole({8192, 1}, DType::F32, 2, 2)), b.constant(factors));
  b.output("y", b.slice(large, 0, 0, 1));
  sketch.buffers["y"] = Tensor({DType::F32, {1, 32}});
  run_on_cpu(sketch.graph, isa_for_test(GetParam()), sketch.buffers, codegen::Precision::Mixed);
  EXPECT_TRUE(std::isnan(sketch.buffers["y"].double_at(0)));
  EXPECT_EQ(sketch.buffers["y"].double_at(1), -65472);
}

TEST_P(CpuIntegerSums, QuantisedSumsAreExact) {
  const ir::Value moving = b.map(Fn::Sub, {bytes({1, 6, 33, 40}, DType::I32), bytes({}, DType::I32)});
  const ir::Value planar = b.transpose(centred({1, 3, 9, 37}, 114), {0, 2, 3, 1});
  const ir::Value largest = b.cast(sketch.given(whole({17, 4608}, DType::U8, 255, 255)), DType::I32);
  expect_same(
      {b.matmul(centred({2, 49, 131}, 7), byte_weights({131, 85})),
       b.matmul(centred({19, 70}, -3, DType::I8), b.constant(whole({70, 21}, DType::I32, -255, 255))),
       b.matmul(largest, b.constant(whole({4608, 19}, DType::I32, -128, -127))),
       b.matmul(centred({2, 11, 301}, 255), centred({2, 301, 23}, 127, DType::I8)),
       b.conv(moving, byte_weights({3, 3, 20, 34}), {{1, 1}, {1, 2}, {1, 2}, {2, 1}, 2}),
       b.conv(planar, byte_weights({3, 3, 3, 10}), {{2, 2}, {1, 1}, {1, 1}, {1, 1}}),
       b.conv(centred({1, 7, 19, 21}, 200), byte_weights({3, 3, 1, 21}), {{1, 1}, {1, 1}, {1, 1}, {1, 1}, 21})});
}

// Steps that are powers of two leave the evaluator's floats exact too.
TEST_P(CpuIntegerSums, DequantisedOperandsAreSummedAsIntegers) {
  const auto real = [&](const Shape& shape) {
    const ir::Value steps = b.map(Fn::Sub, {bytes(shape, DType::F32), b.scalar(DType::F32, 100)});
    return b.map(Fn::Mul, {steps, b.scalar(DType::F32, 0x1p-5)});
  };
  const Tensor steps = normal_matrix({1, 43}, [](int64_t, int64_t n, double) { return std::exp2(-4 - n % 3); });
  const ir::Value weights = b.map(Fn::Mul, {b.constant(whole({77, 43}, DType::F32, -127, 127)), b.constant(steps)});
  const auto layer = [&] { return b.map(Fn::Round, {b.matmul(real({33, 77}), weights)}); };
  expect_same({b.cast(layer(), DType::U8), b.cast(layer(), DType::I8), b.matmul(real({9, 31}), real({31, 20}))});
}

INSTANTIATE_TEST_SUITE_P(Vectors, CpuIntegerSums, testing::Values("native", "narrow", "matrix"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace modelc::codegen_testing
