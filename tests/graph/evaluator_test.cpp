#include "graph/evaluator.h"

#include <cmath>

#include "graph/tensors.h"

namespace modelc::ir {
namespace {

using namespace graph_testing;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::IsNan;
using ::testing::Pointwise;

class EvaluatorTest : public ::testing::Test, protected Sketch {
 protected:
  Value row(DType dtype, const std::vector<double>& numbers) {
    return given(tensor_of(dtype, {std::ssize(numbers)}, numbers));
  }
  std::vector<double> mapped(Fn fn, DType dtype, const std::vector<std::vector<double>>& rows) {
    std::vector<Value> operands;
    for (const std::vector<double>& numbers : rows) operands.push_back(row(dtype, numbers));
    return values(builder.map(fn, operands));
  }
};

TEST_F(EvaluatorTest, CastsTruncateAndSaturate) {
  const Value x = row(DType::F32, {-1.9, 1.9, 1e20, -1e20, NAN, -0.0});
  EXPECT_THAT(values(builder.cast(x, DType::I32)), ElementsAre(-1, 1, INT32_MAX, INT32_MIN, 0, 0));
  EXPECT_THAT(values(builder.cast(x, DType::U8)), ElementsAre(0, 1, 255, 0, 0, 0));
  EXPECT_THAT(values(builder.cast(x, DType::Bool)), ElementsAre(1, 1, 1, 1, 1, 0));
  EXPECT_EQ(result(builder.cast(x, DType::I64)).int_at(2), INT64_MAX);
  EXPECT_THAT(values(builder.cast(row(DType::I32, {-1, 258}), DType::U8)), ElementsAre(255, 2));
}

TEST_F(EvaluatorTest, IntegerArithmeticIsDefinedEverywhere) {
  EXPECT_THAT(mapped(Fn::Div, DType::I32, {{-7, 7, INT32_MIN}, {2, 0, -1}}), ElementsAre(-3, 0, INT32_MIN));
  EXPECT_THAT(mapped(Fn::Rem, DType::I32, {{-7, 7, INT32_MIN}, {2, 0, -1}}), ElementsAre(-1, 0, 0));
  EXPECT_THAT(mapped(Fn::Div, DType::U8, {{254, 255}, {255, 255}}), ElementsAre(0, 1));
  EXPECT_THAT(mapped(Fn::Mul, DType::U16, {{65535}, {65535}}), ElementsAre(1));
  EXPECT_THAT(mapped(Fn::Sub, DType::U8, {{1}, {2}}), ElementsAre(255));
  EXPECT_THAT(mapped(Fn::Abs, DType::I8, {{-128, -3, 4}}), ElementsAre(-128, 3, 4));
  EXPECT_THAT(mapped(Fn::ShiftLeft, DType::U8, {{3, 3}, {7, 8}}), ElementsAre(128, 0));
  EXPECT_THAT(mapped(Fn::ShiftRight, DType::U32, {{8, 8}, {2, 32}}), ElementsAre(2, 0));
}

TEST_F(EvaluatorTest, NanIsKept) {
  EXPECT_THAT(mapped(Fn::Relu, DType::F32, {{NAN, -1, 2}}), ElementsAre(IsNan(), 0, 2));
  EXPECT_THAT(mapped(Fn::Min, DType::F32, {{NAN, 1, 1}, {1, NAN, 2}}), ElementsAre(IsNan(), IsNan(), 1));
  EXPECT_THAT(mapped(Fn::Max, DType::F32, {{NAN, 1, 1}, {1, NAN, 2}}), ElementsAre(IsNan(), IsNan(), 2));
  EXPECT_THAT(values(builder.reduce(Combine::Max, row(DType::F32, {1, NAN, 3}), {0})), ElementsAre(IsNan()));
}

TEST_F(EvaluatorTest, FloatFunctions) {
  const auto near = [](const std::vector<double>& expected) { return Pointwise(DoubleNear(1e-6), expected); };
  EXPECT_THAT(mapped(Fn::Round, DType::F32, {{0.5, 1.5, 2.5, -2.5}}), ElementsAre(0, 2, 2, -2));
  EXPECT_THAT(mapped(Fn::GeluErf, DType::F32, {{1, -2, -100}}), near({0.8413447, -0.0455003, 0}));
  EXPECT_THAT(mapped(Fn::GeluTanh, DType::F32, {{1, -2, -100, 100}}), near({0.8411920, -0.0454023, 0, 100}));
  EXPECT_THAT(mapped(Fn::Sigmoid, DType::F64, {{0, 1, -1000}}), near({0.5, 0.7310586, 0}));
  EXPECT_THAT(values(builder.softmax(row(DType::F32, {1000, 1001, -HUGE_VAL}))), near({0.2689414, 0.7310586, 0}));
  EXPECT_THAT(values(builder.layer_norm(row(DType::F32, {10000, 10002}), 3)), near({-0.5, 0.5}));
}

TEST_F(EvaluatorTest, BroadcastsAcrossThePiecesOfThreads) {
  const Tensor sum = result(builder.map(Fn::Sub, {given(counting({301, 1, 7})), given(counting({53, 1}))}));
  std::vector<double> expected;
  for (int i = 0; i < 301 * 53 * 7; ++i) {
    const int difference = i / (53 * 7) * 7 + i % 7 - i / 7 % 53;
    expected.push_back(difference);
  }
  EXPECT_EQ(values_of(sum), expected);
}

TEST_F(EvaluatorTest, TransposesInStripsWithARaggedEdge) {
  for (const DType dtype : {DType::U16, DType::F32, DType::I64}) {
    std::vector<double> expected;
    for (int i = 0; i < 3 * 45 * 70; ++i) {
      const int source = i / (45 * 70) * 70 * 45 + i % 70 * 45 + i / 70 % 45;
      expected.push_back(source);
    }
    EXPECT_EQ(values(builder.transpose(given(counting({3, 70, 45}, dtype)), {0, 2, 1})), expected);
  }
}

TEST_F(EvaluatorTest, MovesElements) {
  const Value x = given(counting({2, 3}));
  EXPECT_THAT(values(builder.window(row(DType::F32, {0, 1, 2, 3, 4}), 0, 2, 2, 2)), ElementsAre(0, 2, 2, 4));
  EXPECT_THAT(values(builder.concat({builder.slice(x, 1, 2, 1), x}, 1)), ElementsAre(2, 0, 1, 2, 5, 3, 4, 5));
  EXPECT_THAT(values(builder.pad(x, {0, 1}, {1, 0}, builder.scalar(DType::F32, 9))),
              ElementsAre(9, 0, 1, 2, 9, 3, 4, 5, 9, 9, 9, 9));
  EXPECT_THAT(values(builder.gather(x, row(DType::I64, {-5, 1, 99}), 1)), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_F(EvaluatorTest, ScattersInTurn) {
  const Value data = given(floats({3, 1}, {1, 2, 3}));
  const Value indices = row(DType::I32, {2, 7, -1});
  const Value updates = given(floats({3, 1}, {10, 20, 30}));
  EXPECT_THAT(values(builder.scatter(data, indices, updates, std::nullopt)), ElementsAre(30, 2, 20));
  EXPECT_THAT(values(builder.scatter(data, indices, updates, Combine::Sum)), ElementsAre(31, 2, 33));
}

TEST_F(EvaluatorTest, ReducesScansAndSorts) {
  const Value x = given(counting({2, 3, 2}));
  EXPECT_THAT(values(builder.reduce(Combine::Sum, x, {2, 0})), ElementsAre(14, 22, 30));
  EXPECT_THAT(values(builder.reduce(Combine::Min, x, {1})), ElementsAre(0, 1, 6, 7));
  EXPECT_THAT(values(builder.scan(Combine::Product, given(floats({2, 2}, {2, 3, 4, 5})))), ElementsAre(2, 6, 4, 20));
  const Value keys = row(DType::F32, {1, NAN, 0, 1, HUGE_VAL});
  EXPECT_THAT(values(builder.arg_sort(keys, false)), ElementsAre(2, 0, 3, 4, 1));
  EXPECT_THAT(values(builder.arg_sort(keys, true)), ElementsAre(1, 4, 0, 3, 2));
}

TEST_F(EvaluatorTest, OutputsAreStoredAfterEveryInputIsRead) {
  const Value a = builder.input("a", {DType::F32, {1}});
  const Value b = builder.input("b", {DType::F32, {1}});
  graph.outputs = {{"a", b}, {"b", a}};
  buffers["a"] = floats({1}, {7});
  evaluate(graph, buffers);
  EXPECT_THAT(values_of(buffers["a"]), ElementsAre(0));
  EXPECT_THAT(values_of(buffers["b"]), ElementsAre(7));
}

TEST_F(EvaluatorTest, WritesOneRowOfARing) {
  graph.outputs = {{"ring", given(floats({2, 1}, {-1, -2})), RingSlot{1, row(DType::I32, {1}), "head"}}};
  EXPECT_EQ(error_of([&] { evaluate(graph, buffers); }), "the ring 'ring' is written but its extent is unknown");
  const Tensor before = counting({2, 3});
  buffers["ring"] = before;
  evaluate(graph, buffers);
  EXPECT_THAT(values_of(buffers["ring"]), ElementsAre(0, -1, 2, 3, -2, 5));
  EXPECT_THAT(values_of(before), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_F(EvaluatorTest, RefusesABufferOfAnotherType) {
  const Value x = given(counting({2}));
  buffers["x0"] = counting({3});
  EXPECT_EQ(error_of([&] { result(x); }), "buffer 'x0' holds float32[3], not float32[2]");
}

class EvaluatorWarpTest : public EvaluatorTest {
 protected:
  // A 4x4 frame with stride 5, whose every byte is its own offset. Chroma starts at 20.
  std::vector<double> warped(Warp::Kind kind, ImageSize size, const std::vector<double>& matrix, int64_t bytes = 30) {
    buffers["frame"] = counting({bytes}, DType::U8);
    const Value frame = builder.input("frame", {DType::U8, {1}});
    const Value layout = row(DType::I32, {4, 4, 5, 20});
    return values(builder.warp(frame, layout, given(floats({3, 3}, matrix)), {kind, size}));
  }
};

TEST_F(EvaluatorWarpTest, PacksLumaByParityAndHalvesTheShiftForChroma) {
  EXPECT_THAT(warped(Warp::Kind::Yuv420, {2, 2}, {1, 0, 2, 0, 1, 2, 0, 0, 1}), ElementsAre(12, 17, 13, 18, 27, 28));
}

TEST_F(EvaluatorWarpTest, RoundsTiesToEvenAndFillsTheBorder) {
  EXPECT_THAT(warped(Warp::Kind::Luma, {6, 1}, {1, 0, -1.5, 0, 1, 0, 0, 0, 1}), ElementsAre(16, 0, 0, 2, 2, 16));
}

TEST_F(EvaluatorWarpTest, StaysInsideForAnyMatrix) {
  const std::vector<double> zero(9, 0);
  EXPECT_THAT(warped(Warp::Kind::Yuv420, {2, 2}, zero), ElementsAre(0, 0, 0, 0, 20, 21));
  EXPECT_THAT(warped(Warp::Kind::Luma, {2, 1}, zero), ElementsAre(16, 16));
  EXPECT_THAT(warped(Warp::Kind::Yuv420, {2, 2}, {0, 0, 1e30, 0, 0, 1, 0, 0, 0}), ElementsAre(18, 18, 18, 18, 27, 28));
}

TEST_F(EvaluatorWarpTest, RefusesAShortFrame) {
  EXPECT_EQ(error_of([&] {
              warped(Warp::Kind::Yuv420, {2, 2}, std::vector<double>(9, 0), 28);
            }),
            "28 bytes are no 4x4 frame with stride 5 and chroma offset 20");
}

}  // namespace
}  // namespace modelc::ir
