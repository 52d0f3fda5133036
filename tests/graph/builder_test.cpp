#include "graph/builder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/half.h"
#include "graph/constants.h"
#include "graph/printer.h"
#include "graph/tensors.h"

namespace modelc::ir {
namespace {

using namespace graph_testing;
using ::testing::Each;
using ::testing::ElementsAre;

class BuilderTest : public ::testing::Test, protected Sketch {};

// A random transposition, slice, broadcast or window.
Value random_view(Builder& builder, Value x, std::mt19937& random) {
  const Shape shape = builder.shape(x);
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  const int axis = static_cast<int>(below(builder.rank(x)));
  switch (below(4)) {
    case 0: {
      std::vector<int> order(shape.size());
      std::iota(order.begin(), order.end(), 0);
      std::shuffle(order.begin(), order.end(), random);
      return builder.transpose(x, order);
    }
    case 1: {
      const int64_t start = below(shape[axis]);
      const int64_t step = (1 + below(2)) * (below(2) == 0 ? 1 : -1);
      const int64_t room = step > 0 ? (shape[axis] - 1 - start) / step : start / -step;
      return builder.slice(x, axis, start, 1 + std::max(below(room + 1), below(room + 1)), step);
    }
    case 2: {
      Shape wider = shape;
      if (wider[axis] == 1) wider[axis] = 3;
      wider.insert(wider.begin(), 1 + below(2));
      return builder.broadcast(x, wider);
    }
    default: {
      const int64_t dilation = 1 + below(2);
      return builder.window(x, axis, 1 + below((shape[axis] - 1) / dilation + 1), 1 + below(2), dilation);
    }
  }
}

TEST(ViewMerging, GivesOneViewThatDoesWhatTheChainDid) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Tensor stepwise = counting({5, 1, 7, 6});
    Sketch merged;
    const Value source = merged.given(stepwise);
    Value chain = source;
    for (unsigned step = 0; step < 5; ++step) {
      std::mt19937 random(seed * 8 + step);
      std::mt19937 same = random;
      chain = random_view(merged.builder, chain, random);
      Sketch single;
      stepwise = single.result(random_view(single.builder, single.given(stepwise), same));
    }
    EXPECT_TRUE(chain == source || merged.graph[chain].inputs == std::vector{source});
    ASSERT_EQ(merged.builder.shape(chain), stepwise.shape());
    ASSERT_EQ(merged.values(chain), values_of(stepwise));
  }
}

TEST_F(BuilderTest, ViewsThatReadTheSameElementsAreEqual) {
  const Value x = given(counting({4, 5}));
  const Value direct = builder.slice(x, 0, 2, 1, 7);
  const Value mirrored = builder.slice(builder.slice(x, 0, 3, 4, -1), 0, 1, 1);
  EXPECT_EQ(graph[direct].op, graph[mirrored].op);
}

TEST_F(BuilderTest, OperationsThatChangeNothingVanish) {
  const Value x = given(counting({2, 1, 3}));
  const Value zero = builder.scalar(DType::F32, 0);
  EXPECT_EQ(builder.transpose(builder.transpose(x, {2, 0, 1}), {1, 2, 0}), x);
  EXPECT_EQ(builder.slice(builder.slice(x, 2, 2, 3, -1), 2, 2, 3, -1), x);
  EXPECT_EQ(builder.reshape(builder.reshape(x, {6}), {2, 1, 3}), x);
  EXPECT_EQ(builder.cast(x, DType::F16), x);
  EXPECT_EQ(builder.concat({builder.slice(x, 0, 0, 0), x}, 0), x);
  EXPECT_EQ(builder.pad(x, {0, 0, 0}, {0, 0, 0}, zero), x);
  EXPECT_EQ(builder.reduce(Combine::Sum, x, {1}), x);
  EXPECT_EQ(builder.map(Fn::Mul, {builder.scalar(DType::F32, 1), x}), x);
  EXPECT_EQ(builder.map(Fn::Sub, {x, zero}), x);
  EXPECT_EQ(builder.map(Fn::Select, {builder.scalar(DType::Bool, 0), zero, x}), x);
  EXPECT_EQ(builder.input("x0", builder.type(x)), x);
}

TEST_F(BuilderTest, NeutralOperandsStayWhereTheyDoSomething) {
  const Value x = given(floats({1}, {-0.0}));
  EXPECT_FALSE(std::signbit(values(builder.map(Fn::Add, {x, builder.scalar(DType::F32, 0)}))[0]));
  EXPECT_EQ(builder.shape(builder.map(Fn::Mul, {x, builder.constant(floats({2}, {1, 1}))})), Shape{2});
  EXPECT_THAT(values(builder.map(Fn::Div, {builder.scalar(DType::F32, 1), x})), ElementsAre(-HUGE_VAL));
}

TEST_F(BuilderTest, FoldsConstants) {
  const Value sum = builder.map(Fn::Add, {builder.iota(DType::I64, 3), builder.scalar(DType::I64, 10)});
  ASSERT_TRUE(graph[sum].is<Constant>());
  EXPECT_THAT(values_of(constant_value(graph, sum)), ElementsAre(10, 11, 12));
}

TEST_F(BuilderTest, DoesNotFoldIntoSomethingMuchLarger) {
  const Value row = builder.iota(DType::F32, 2000);
  EXPECT_TRUE(graph[builder.map(Fn::Add, {row, builder.reshape(row, {2000, 1})})].is(Fn::Add));
}

TEST_F(BuilderTest, ViewsOfUnalignedHalfWeightsStayLazy) {
  const auto bytes = std::make_shared<std::array<std::byte, 13>>();
  for (size_t i = 0; i < 6; ++i) {
    const uint16_t half = float_to_half(static_cast<float>(i));
    std::memcpy(&(*bytes)[1 + 2 * i], &half, 2);
  }
  const Value weights = builder.constant({{DType::F16, {6}}, {bytes, &(*bytes)[1]}});
  const Value turned = builder.transpose(builder.reshape(weights, {2, 3}), {1, 0});
  EXPECT_EQ(builder.dtype(turned), DType::F32);
  ASSERT_TRUE(is_constant(graph, turned));
  EXPECT_EQ(constant_storage(graph, turned).bytes().data(), &(*bytes)[1]);
  EXPECT_EQ(constant_value(graph, turned).dtype(), DType::F16);
  EXPECT_THAT(values(turned), ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST_F(BuilderTest, FindsUniformValues) {
  const Value mixed = builder.constant(floats({2, 2}, {7, 1, 7, 2}));
  EXPECT_EQ(uniform_value(graph, mixed), std::nullopt);
  EXPECT_EQ(uniform_value(graph, builder.slice(mixed, 1, 0, 1)), 7);
  EXPECT_EQ(uniform_value(graph, builder.broadcast(builder.scalar(DType::I32, 3), {1 << 20, 1 << 20})), 3);
  EXPECT_EQ(uniform_value(graph, builder.scalar(DType::I64, HUGE_VAL)), std::nullopt);
  EXPECT_EQ(uniform_value(graph, given(floats({1}, {1}))), std::nullopt);
}

TEST_F(BuilderTest, NoNodeHasAnEmptyOperand) {
  const Value x = given(counting({2, 3}));
  const Value empty = builder.slice(x, 1, 3, 0);
  EXPECT_TRUE(graph[empty].is<Constant>());
  EXPECT_THAT(values(builder.reduce(Combine::Product, empty, {1})), ElementsAre(1, 1));
  EXPECT_THAT(values(builder.reduce(Combine::Max, empty, {1})), Each(-HUGE_VAL));
  EXPECT_THAT(values(builder.reduce(Combine::Min, builder.cast(empty, DType::I8), {1})), ElementsAre(127, 127));
  EXPECT_THAT(values(builder.matmul(empty, builder.transpose(empty, {1, 0}))), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(values(builder.pad(empty, {0, 1}, {0, 0}, builder.scalar(DType::F32, 5))), ElementsAre(5, 5));
  EXPECT_EQ(builder.scatter(x, builder.iota(DType::I64, 0), builder.slice(x, 0, 0, 0), std::nullopt), x);
  for (const Node& node : graph.nodes) {
    for (const Value input : node.inputs) EXPECT_NE(builder.type(input).elements(), 0);
  }
}

TEST_F(BuilderTest, NamesWhatDoesNotFit) {
  const Value x = given(counting({2, 3}));
  const Value y = given(counting({4}));
  const Value n = given(counting({2}, DType::I32));
  const Value image = given(counting({1, 2, 2, 4}));
  EXPECT_EQ(error_of([&] { builder.map(Fn::Add, {x, y}); }), "add cannot broadcast [2, 3] with [4]");
  EXPECT_EQ(error_of([&] {
              builder.map(Fn::Add, {y, n});
            }),
            "add needs operands of one type, not float32[4] and int32[2]");
  EXPECT_EQ(error_of([&] { builder.map(Fn::Add, {x}); }), "add takes 2 operands, not 1");
  EXPECT_EQ(error_of([&] { builder.map(Fn::Exp, {n}); }), "exp does not take int32[2]");
  EXPECT_EQ(error_of([&] { builder.map(Fn::ShiftLeft, {n, n}); }), "shift_left does not take int32[2]");
  EXPECT_EQ(error_of([&] { builder.map(Fn::Select, {n, x, x}); }), "a condition must be bool, not int32[2]");
  EXPECT_EQ(error_of([&] { builder.reshape(x, {5}); }), "cannot reshape float32[2, 3] to [5]");
  EXPECT_EQ(error_of([&] {
              builder.transpose(x, {0, 0});
            }),
            "[0, 0] is not a permutation of the axes of float32[2, 3]");
  EXPECT_EQ(error_of([&] { builder.slice(x, 2, 0, 1); }), "float32[2, 3] has no axis 2");
  EXPECT_EQ(error_of([&] { builder.slice(x, 1, 1, 3, -1); }), "a view of shape [2, 3] does not lie inside [2, 3]");
  EXPECT_EQ(error_of([&] { builder.slice(y, 0, 1, 3, INT64_MAX); }), "a view of shape [3] does not lie inside [4]");
  EXPECT_EQ(error_of([&] { builder.broadcast(x, {3}); }), "cannot broadcast [2, 3] to [3]");
  EXPECT_EQ(error_of([&] { builder.window(y, 0, 3, 1, 2); }),
            "a window of size 3 and dilation 2 does not fit in an extent of 4");
  EXPECT_EQ(error_of([&] { builder.window(y, 0, 3, 0, 1); }),
            "a window's size, stride and dilation must be positive, not 3, 0 and 1");
  EXPECT_EQ(error_of([&] { builder.concat({x, y}, 1); }), "cannot concatenate float32[2, 3] and float32[4] on axis 1");
  EXPECT_EQ(error_of([&] { builder.pad(y, {1}, {1}, y); }), "the padding value must be one number, not float32[4]");
  EXPECT_EQ(error_of([&] { builder.pad(y, {-1}, {1}, builder.scalar(DType::F32, 0)); }),
            "cannot pad float32[4] by [-1] and [1]");
  EXPECT_EQ(error_of([&] { builder.gather(x, y, 0); }), "indices must be int32 or int64, not float32[4]");
  EXPECT_EQ(error_of([&] { builder.gather(builder.slice(y, 0, 0, 0), n, 0); }),
            "cannot gather from the empty float32[0]");
  EXPECT_EQ(error_of([&] { builder.scatter(x, n, y, std::nullopt); }),
            "cannot scatter float32[4] into float32[2, 3] by int32[2]");
  EXPECT_EQ(error_of([&] { builder.reduce(Combine::Max, builder.cast(y, DType::Bool), {0}); }),
            "reduce needs numbers, not bool[4]");
  EXPECT_EQ(error_of([&] { builder.matmul(x, x); }), "cannot multiply the matrices float32[2, 3] and float32[2, 3]");
  EXPECT_EQ(error_of([&] { builder.conv(image, image, {}); }),
            "cannot convolve the image [1, 2, 2, 4] (NHWC) with the weights [1, 2, 2, 4] (HWIO) in 1 groups");
  EXPECT_EQ(error_of([&] { builder.softmax(n); }), "softmax needs floats of rank 1 or more, not int32[2]");
}

TEST_F(BuilderTest, PrintsOneLineForEachNodeWhateverItsName) {
  const Value x = given(counting({2, 3}));
  builder.set_origin("two\nlines");
  builder.output("y", builder.map(Fn::GeluTanh, {builder.slice(x, 1, 2, 2, -2)}));
  EXPECT_EQ(to_string(graph),
            "%0: float32[2, 3] = input 'x0'\n"
            "%1: float32[2, 2] = view %0 axes=[0, 1*-2] start=[0, 2]  # 'two\\x0alines'\n"
            "%2: float32[2, 2] = gelu_tanh %1  # 'two\\x0alines'\n"
            "output 'y' = %2\n");
}

}  // namespace
}  // namespace modelc::ir
