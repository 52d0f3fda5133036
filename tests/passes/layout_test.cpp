#include "passes/checks.h"
#include "passes/choose_forms.h"
#include "passes/narrow.h"
#include "passes/prune.h"
#include "passes/simplify_products.h"
#include "passes/sink_transposes.h"

namespace modelc::passes_testing {
namespace {

using graph_testing::small_integers;
using ir::Fn;

ir::Value channels_first(ir::Builder& b, ir::Value x) { return b.transpose(x, {0, 3, 1, 2}); }
ir::Value channels_last(ir::Builder& b, ir::Value x) { return b.transpose(x, {0, 2, 3, 1}); }

TEST(SinkTransposes, CancelsThroughMapsConcatsAndPads) {
  Sketch s;
  ir::Builder& b = s.builder;
  const ir::Value x = channels_first(b, s.given(small_integers({1, 4, 5, 3}, 1)));
  const ir::Value scaled = b.map(Fn::Mul, {x, b.constant(small_integers({1, 3, 1, 1}, 2))});
  const ir::Value joined = b.concat({b.map(Fn::Relu, {scaled}), x}, 1);
  const ir::Value padded = b.pad(joined, {0, 0, 1, 2}, {0, 0, 0, 1}, b.scalar(DType::F32, 7));
  const ir::Graph graph = run_checked(s, channels_last(b, padded), passes::sink_transposes);
  EXPECT_EQ(count_named(graph, "view"), 1) << "only the constant's is left\n" << ir::to_string(graph);
}

TEST(SinkTransposes, CancelsThroughTheGathersOfAResize) {
  Sketch s;
  ir::Builder& b = s.builder;
  const ir::Value x = channels_first(b, s.given(small_integers({1, 4, 5, 3}, 1)));
  const ir::Value rows = b.constant(graph_testing::tensor_of(DType::I64, {6}, {0, 0, 1, 2, 3, 3}));
  const ir::Graph graph =
      run_checked(s, channels_last(b, b.gather(b.gather(x, rows, 2), rows, 3)), passes::sink_transposes);
  EXPECT_EQ(count_named(graph, "view"), 0) << ir::to_string(graph);
}

TEST(SinkTransposes, PoolsWithChannelsInnermost) {
  Sketch s;
  ir::Builder& b = s.builder;
  const ir::Value x = channels_first(b, s.given(small_integers({1, 6, 8, 5}, 1)));
  const ir::Value windows = b.window(b.window(x, 2, 2, 2, 1), 3, 2, 2, 1);
  const ir::Value pooled = b.reshape(b.reduce(ir::Combine::Max, windows, {4, 5}), {1, 5, 3, 4});
  const ir::Graph graph = run_checked(s, b.map(Fn::Neg, {pooled}), passes::sink_transposes);
  for (const ir::Node& node : graph.nodes) {
    if (node.is<ir::Reduce>() || node.is(Fn::Neg)) {
      EXPECT_EQ(node.type.shape.back(), 5);
    }
  }
}

TEST(SinkTransposes, CancelsThroughTheFlatteningOfAnImageIntoTokens) {
  Sketch s;
  ir::Builder& b = s.builder;
  const ir::Value flat = b.reshape(channels_first(b, s.given(small_integers({1, 4, 6, 10}, 1))), {1, 10, 24});
  const ir::Graph graph = run_checked(s, b.transpose(b.map(Fn::Neg, {flat}), {0, 2, 1}), passes::sink_transposes);
  EXPECT_EQ(count_named(graph, "view"), 0) << ir::to_string(graph);
}

TEST(SinkTransposes, KeepsTheResultOfEveryReshapeOfEveryTranspose) {
  std::vector<int> permutation{0, 1, 2, 3};
  do {
    for (const Shape& shape :
         std::vector<Shape>{{72}, {6, 12}, {3, 1, 24}, {2, 2, 18}, {12, 2, 3}, {9, 8}, {3, 2, 2, 6}}) {
      Sketch s;
      const ir::Value moved = s.builder.transpose(s.given(graph_testing::counting({3, 4, 1, 6})), permutation);
      run_checked(s, s.builder.reshape(moved, shape), passes::sink_transposes);
    }
  } while (std::next_permutation(permutation.begin(), permutation.end()));
}

TEST(SimplifyProducts, ComposesLinearLayersOnlyWhereThatIsSmaller) {
  for (const int64_t hidden : {2, 16}) {
    Sketch s;
    ir::Builder& b = s.builder;
    const ir::Value product = b.matmul(s.given(small_integers({3, 8}, 1)), b.constant(small_integers({8, hidden}, 2)));
    const ir::Value feature = b.map(Fn::Add, {product, b.constant(small_integers({hidden}, 3))});
    const auto head = [&](unsigned seed) { return b.matmul(feature, b.constant(small_integers({hidden, 4}, seed))); };
    const ir::Graph graph = run_checked(s, b.concat({head(4), head(5)}, 1), passes::simplify_products);
    EXPECT_EQ(count_named(graph, "matmul"), hidden == 2 ? 3 : 2);
  }
}

TEST(SimplifyProducts, MovesModestScalesFromPartsOfAProjectionToTheirProduct) {
  for (const auto& [scale, is_projected, multiplications] :
       {std::tuple{0.25, true, 1}, {0x1p-20, true, 2}, {0.25, false, 2}}) {
    Sketch s;
    ir::Builder& b = s.builder;
    const ir::Value given = s.given(small_integers({3, 8}, 1));
    const ir::Value both = is_projected ? b.matmul(given, b.constant(small_integers({8, 8}, 2))) : given;
    const auto scaled = [&, by = b.scalar(DType::F32, scale)](int64_t first) {
      return b.map(Fn::Mul, {b.slice(both, 1, first, 4), by});
    };
    const ir::Value scores = b.matmul(scaled(0), b.transpose(scaled(4), {1, 0}));
    EXPECT_EQ(count_named(run_checked(s, scores, passes::simplify_products), "mul"), multiplications);
  }
}

TEST(Narrow, ComputesOnlyTheLastToken) {
  Sketch s;
  ir::Builder& b = s.builder;
  const ir::Value tokens = b.concat({s.given(small_integers({1, 8, 6}, 1)), s.given(small_integers({1, 1, 6}, 2))}, 1);
  const ir::Value heads = b.reshape(b.matmul(tokens, b.constant(small_integers({6, 6}, 3))), {1, 9, 2, 3});
  const ir::Value mixed = b.layer_norm(b.reshape(b.map(Fn::Relu, {heads}), {1, 9, 6}), 1e-5F);
  const ir::Graph graph = run_checked(s, b.slice(mixed, 1, 8, 1), passes::narrow);
  EXPECT_EQ(count_named(graph, "concat"), 0);
  for (const ir::Node& node : graph.nodes) {
    if (!node.is<ir::Constant>() && !node.inputs.empty() && node.type.shape != Shape{1, 6, 6}) {
      EXPECT_EQ(node.type.elements(), 6) << ir::to_string(graph);
    }
  }
}

TEST(Narrow, KeepsWhatAnyUserReads) {
  Sketch s;
  ir::Builder& b = s.builder;
  const ir::Value x = b.map(Fn::Neg, {s.given(small_integers({12, 4}, 1))});
  const ir::Value sum = b.map(Fn::Add, {b.slice(x, 0, 2, 2), b.slice(x, 0, 9, 2, -3)});
  const ir::Graph graph = run_checked(s, b.slice(b.softmax(sum), 1, 1, 2), passes::narrow);
  const auto negation = std::find_if(graph.nodes.begin(), graph.nodes.end(), [](auto& n) { return n.is(Fn::Neg); });
  EXPECT_EQ(negation->type.shape, (Shape{8, 4}));
}

TEST(Narrow, ASliceWithinOnePartOfAConcatReadsThatPart) {
  Sketch s;
  ir::Builder& b = s.builder;
  const ir::Value joined = b.concat({s.given(small_integers({2, 5}, 1)), s.given(small_integers({2, 7}, 2))}, 1);
  const ir::Value sum = b.map(Fn::Add, {b.slice(joined, 1, 11, 3, -3), b.slice(joined, 1, 3, 3)});
  const ir::Graph graph = run_checked(s, b.concat({sum, b.softmax(joined)}, 1), passes::narrow);
  const auto reads_concat = [&](const ir::Node& n) { return n.is<ir::View>() && graph[n.inputs[0]].is<ir::Concat>(); };
  EXPECT_EQ(std::ranges::count_if(graph.nodes, reads_concat), 1) << "only the second crosses the seam";
}

TEST(ChooseForms, TurnsAStridedPointwiseConvolutionIntoAProduct) {
  Sketch s;
  const ir::Value image = s.given(small_integers({2, 5, 7, 3}, 1));
  const ir::Value y = s.builder.conv(image, s.builder.constant(small_integers({1, 1, 3, 4}, 2)), {.stride = {2, 3}});
  const ir::Graph graph = run_checked(s, y, passes::choose_forms);
  EXPECT_EQ(count_named(graph, "conv"), 0);
  EXPECT_EQ(count_named(graph, "matmul"), 1);
}

TEST(ChooseForms, KeepsAViewThatReorders) {
  Sketch s;
  const ir::Value moved = s.builder.transpose(s.given(small_integers({1, 3, 4}, 1)), {1, 0, 2});
  EXPECT_EQ(count_named(run_checked(s, moved, passes::choose_forms), "view"), 0);
  EXPECT_EQ(count_named(run_checked(s, s.builder.slice(moved, 2, 3, 4, -1), passes::choose_forms), "view"), 1);
}

TEST(Prune, MergesEqualNodesAndDropsUnusedOnes) {
  Sketch s;
  ir::Builder& b = s.builder;
  const ir::Value x = s.given(small_integers({4}, 1));
  b.map(Fn::Exp, {x});
  const auto plus = [&](double number) { return b.map(Fn::Add, {x, b.scalar(DType::F32, number)}); };
  const ir::Graph graph = run_checked(s, b.concat({plus(2), plus(2), plus(3)}, 0), passes::prune);
  EXPECT_EQ(count_named(graph, "exp"), 0);
  EXPECT_EQ(count_named(graph, "add"), 2);
}

}  // namespace
}  // namespace modelc::passes_testing
