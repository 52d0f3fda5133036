#include "codegen/plan/schedule.h"

#include "graph/tensors.h"

namespace modelc::codegen {
namespace {

using ir::Fn;

class Scheduling : public testing::Test {
 protected:
  ir::Value input(const std::string& name) { return b.input(name, {DType::F32, {1, 16}}); }
  ir::Value layer(ir::Value x) {
    const ir::Value product = b.matmul(x, b.constant(graph_testing::small_integers({16, 16}, ++seed)));
    return b.map(Fn::Relu, {b.map(Fn::Add, {product, b.constant(graph_testing::small_integers({1, 16}, ++seed))})});
  }

  // How many kernels each level has.
  std::vector<size_t> plan() {
    fusion = fuse(graph, {});
    schedule = make_schedule(fusion, separate_groups(fusion));
    std::vector<size_t> sizes;
    sizes.reserve(schedule.levels.size());
    for (const Level& level : schedule.levels) sizes.push_back(level.size());
    return sizes;
  }

  ir::Graph graph;
  ir::Builder b{graph};
  unsigned seed = 0;
  Fusion fusion;
  Schedule schedule;
};

TEST_F(Scheduling, BiasActivationAndResidualJoinTheirProduct) {
  const ir::Value x = input("x");
  b.output("y", b.map(Fn::Add, {x, layer(x)}));
  EXPECT_THAT(plan(), testing::ElementsAre(1));
  EXPECT_EQ(schedule.arena_bytes, 0);
}

TEST_F(Scheduling, SiblingHeadsShareLevelsAndWriteTheOutputDirectly) {
  const ir::Value trunk = layer(input("x"));
  b.output("y", b.concat({layer(layer(trunk)), layer(layer(trunk)), layer(layer(trunk))}, 1));
  EXPECT_THAT(plan(), testing::ElementsAre(1, 3, 3));
}

TEST_F(Scheduling, TheSquaresOfANormAreNotStored) {
  const ir::Value x = layer(input("x"));
  b.output("y", b.map(Fn::Div, {x, b.reduce(ir::Combine::Sum, b.map(Fn::Mul, {x, x}), {1})}));
  EXPECT_THAT(plan(), testing::ElementsAre(1, 1, 1));
}

TEST_F(Scheduling, AValueThatIsKeptForLongerNeedsMemoryOfItsOwn) {
  const ir::Value first = layer(input("x"));
  b.output("y", layer(layer(layer(first))));
  plan();
  EXPECT_EQ(schedule.arena_bytes, 2 * 16 * 4);
  EXPECT_EQ(make_schedule(fusion, separate_groups(fusion), {}, {}, {{first, 2}}).arena_bytes, 3 * 16 * 4);
}

TEST_F(Scheduling, ADeepChainNeedsTwoTemporaries) {
  ir::Value x = input("x");
  for (int i = 0; i < 20; ++i) x = layer(x);
  b.output("y", x);
  EXPECT_EQ(plan().size(), 20U);
  EXPECT_EQ(schedule.arena_bytes, 2 * 16 * 4);
}

TEST_F(Scheduling, StateIsWrittenAfterItsLastReader) {
  const ir::Value state = input("state");
  b.output("state", input("x"));
  b.output("y", b.map(Fn::Add, {layer(layer(input("x"))), state}));
  EXPECT_THAT(plan(), testing::ElementsAre(1, 1, 1));
  EXPECT_EQ(schedule.locations.at(schedule.levels.back()[0][0].root).argument.buffer, "state");
}

TEST_F(Scheduling, EdgesHoldDataStateAndReusedMemory) {
  const ir::Value first = layer(input("state"));
  const ir::Value second = layer(first);
  const ir::Value third = layer(second);
  b.output("y", layer(third));
  b.output("state", input("x"));
  plan();
  const ir::Value writer = fusion.kernels.back().root;
  EXPECT_THAT(schedule.edges,
              testing::IsSupersetOf({Edge{first, second, Edge::Reason::Data}, Edge{first, writer, Edge::Reason::State},
                                     Edge{second, third, Edge::Reason::Memory}}));
  EXPECT_EQ(schedule.edges.size(), 5U);
}

// Runs the groups in random orders that keep only the edges, and tracks which value each byte of the arena holds.
TEST_F(Scheduling, AnyOrderThatKeepsTheEdgesReadsTheRightValues) {
  std::mt19937 random(1);
  std::vector<ir::Value> values{input("x")};
  const auto recent = [&] { return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 6)]; };
  for (int i = 0; i < 60; ++i) {
    const ir::Value left = recent();
    const ir::Value both = b.concat({left, recent()}, 1);
    const Shape shape{b.shape(both)[1], 16 * static_cast<int64_t>(1 + random() % 3)};
    values.push_back(b.matmul(both, b.constant(graph_testing::small_integers(shape, ++seed))));
    if (i % 7 == 3) b.output("y" + std::to_string(i), values.back());
  }
  plan();
  for (int round = 0; round < 20; ++round) {
    std::vector<Kernel> waiting = fusion.kernels;
    std::set<ir::Value> done;
    std::vector<ir::Value> arena(schedule.arena_bytes, -1);
    const auto bytes_of = [&](ir::Value value) {
      const artifact::Argument& place = schedule.locations.at(value).argument;
      const bool is_temporary = place.space == artifact::Argument::Space::Arena;
      return is_temporary ? std::span(arena).subspan(place.offset, (*fusion.graph)[value].type.bytes())
                          : std::span<ir::Value>();
    };
    const auto is_ready = [&](const Kernel& kernel) {
      return std::ranges::all_of(
          schedule.edges, [&](const Edge& edge) { return edge.later != kernel.root || done.contains(edge.earlier); });
    };
    while (!waiting.empty()) {
      std::ranges::shuffle(waiting, random);
      const auto next = std::ranges::find_if(waiting, is_ready);
      ASSERT_NE(next, waiting.end());
      std::ranges::fill(bytes_of(next->root), next->root);
      for (const ir::Value read : next->reads)
        ASSERT_EQ(std::ranges::count(bytes_of(read), read), std::ssize(bytes_of(read)));
      done.insert(next->root);
      waiting.erase(next);
    }
  }
}

TEST_F(Scheduling, SwappedStateGoesThroughTemporaries) {
  b.output("left", input("right"));
  b.output("right", input("left"));
  EXPECT_THAT(plan(), testing::ElementsAre(2, 2));
}

TEST_F(Scheduling, AlternatingReshapesAndViewsAreCutShort) {
  ir::Value x = b.input("x", {DType::F32, {840}});
  for (int64_t rows = 2; rows <= 8; ++rows)
    x = b.map(Fn::Neg, {b.slice(b.reshape(x, {rows, 840 / rows}), 0, rows - 1, rows, -1)});
  b.output("y", x);
  EXPECT_GE(plan().size(), 2U);
}

TEST_F(Scheduling, DoublingAnOutputDoesNotDoubleItsKernels) {
  ir::Value x = input("x");
  for (int i = 0; i < 15; ++i) x = b.concat({x, x}, 1);
  b.output("y", x);
  plan();
  EXPECT_LE(fusion.kernels.size(), 128U);
}

TEST_F(Scheduling, RepeatedSplittingAndJoiningStaysLinear) {
  ir::Value x = input("x");
  for (int i = 0; i < 200; ++i) x = b.concat({b.slice(x, 1, 5, 11), b.slice(x, 1, 0, 5)}, 1);
  b.output("y", x);
  EXPECT_THAT(plan().size(), testing::AllOf(testing::Ge(40U), testing::Le(100U)));
}

}  // namespace
}  // namespace modelc::codegen
