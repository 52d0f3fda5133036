#include "passes/checks.h"
#include "passes/recognize_gelu.h"
#include "passes/recognize_layer_norm.h"

namespace modelc::passes_testing {
namespace {

using ir::Fn;

class Recognize : public testing::Test {
 protected:
  ir::Value number(double value) { return b.scalar(DType::F32, value); }
  ir::Value add(ir::Value p, ir::Value q) { return b.map(Fn::Add, {p, q}); }
  ir::Value mul(ir::Value p, ir::Value q) { return b.map(Fn::Mul, {p, q}); }

  ir::Value tanh_gelu(ir::Value v, double scale, double cubic) {
    const ir::Value argument = mul(number(scale), add(v, mul(number(cubic), mul(v, mul(v, v)))));
    return mul(number(0.5), mul(v, add(number(1), b.map(Fn::Tanh, {argument}))));
  }

  ir::Value mean(ir::Value v, int axis, double count) {
    return b.map(Fn::Div, {b.reduce(ir::Combine::Sum, v, {axis}), number(count)});
  }

  ir::Value spelled_norm(int axis, double count) {
    const ir::Value centred = b.map(Fn::Sub, {x, mean(x, axis, count)});
    const ir::Value variance = mean(mul(centred, centred), axis, count);
    return b.map(Fn::Div, {centred, b.map(Fn::Sqrt, {add(variance, number(1e-5))})});
  }

  Sketch sketch;
  ir::Builder& b = sketch.builder;
  ir::Value x = sketch.given(graph_testing::small_integers({3, 7}, 1));
};

TEST_F(Recognize, GeluTanhTwiceInARow) {
  const ir::Value y = tanh_gelu(tanh_gelu(x, 0.7978846, 0.044715), 0.7978846, 0.044715);
  const ir::Graph graph = run_checked(sketch, y, passes::recognize_gelu, 1e-6);
  EXPECT_EQ(count_named(graph, "gelu_tanh"), 2);
  EXPECT_EQ(graph.size(), 3) << ir::to_string(graph);
}

TEST_F(Recognize, GeluWithConstantsRoundedToHalves) {
  const ir::Graph graph =
      run_checked(sketch, tanh_gelu(x, 0.7978515625, 0.044708251953125), passes::recognize_gelu, 1e-5);
  EXPECT_EQ(count_named(graph, "gelu_tanh"), 1);
}

TEST_F(Recognize, GeluErfWithTheHalfFirst) {
  const ir::Value gate = add(b.map(Fn::Erf, {b.map(Fn::Div, {x, number(1.4142135)})}), number(1));
  const ir::Graph graph = run_checked(sketch, mul(mul(x, number(0.5)), gate), passes::recognize_gelu, 1e-6);
  EXPECT_EQ(count_named(graph, "gelu_erf"), 1);
  EXPECT_EQ(count_named(graph, "erf"), 0);
}

TEST_F(Recognize, NotAFunctionThatOnlyLooksLikeGelu) {
  EXPECT_EQ(count_named(run_checked(sketch, tanh_gelu(x, 0.7978846, 0.045), passes::recognize_gelu), "tanh"), 1);
}

TEST_F(Recognize, LayerNorm) {
  const ir::Graph graph = run_checked(sketch, spelled_norm(1, 7), passes::recognize_layer_norm, 1e-6);
  EXPECT_EQ(count_named(graph, "layer_norm"), 1);
  EXPECT_EQ(count_named(graph, "reduce"), 0);
}

TEST_F(Recognize, NotANormOverAnotherAxisOrWithAnotherDivisor) {
  EXPECT_EQ(count_named(run_checked(sketch, spelled_norm(0, 3), passes::recognize_layer_norm), "layer_norm"), 0);
  EXPECT_EQ(count_named(run_checked(sketch, spelled_norm(1, 6), passes::recognize_layer_norm), "layer_norm"), 0);
}

}  // namespace
}  // namespace modelc::passes_testing
