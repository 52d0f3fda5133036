#include "passes/make_rings.h"

#include "passes/checks.h"

namespace modelc::passes_testing {
namespace {

// "queue" drops `dropped` rows of its middle axis and appends as many; "seen" is the queue after that.
pipeline::Program queue_program(int64_t dropped) {
  const TensorType queue{DType::F32, {2, 5, 3}};
  const TensorType row{DType::F32, {2, dropped, 3}};
  pipeline::Program program{{}, {{"queue", queue}, {"row", row}, {"seen", queue}}, {{"policy"}}};
  program.interface.outputs = {{"seen", "seen"}};
  ir::Builder b(program.stages[0].graph);
  const ir::Value pushed =
      b.concat({b.slice(b.input("queue", queue), 1, dropped, 5 - dropped), b.input("row", row)}, 1);
  b.output("queue", pushed);
  b.output("seen", pushed);
  return program;
}

TEST(MakeRings, WritesOneRowAndReadsTheSameValuesPastAWrap) {
  const pipeline::Program plain = queue_program(1);
  const pipeline::Program ringed = passes::make_rings(plain);
  const ir::Graph& graph = ringed.stages[0].graph;
  ASSERT_TRUE(ringed.buffers[0].ring.has_value());
  EXPECT_EQ(graph[graph.outputs[0].value].type.shape, (Shape{2, 1, 3}));

  ir::Buffers expected;
  ir::Buffers actual;
  for (unsigned step = 0; step < 12; ++step) {
    expected["row"] = actual["row"] = graph_testing::small_integers({2, 1, 3}, step);
    ir::evaluate(plain.stages[0].graph, expected);
    ir::evaluate(graph, actual);
    EXPECT_EQ(graph_testing::values_of(actual["seen"]), graph_testing::values_of(expected["seen"])) << step;
  }
}

TEST(MakeRings, LeavesOtherStateAlone) {
  EXPECT_FALSE(passes::make_rings(queue_program(2)).buffers[0].ring.has_value());
  pipeline::Program visible = queue_program(1);
  visible.interface.outputs.push_back({"queue", "queue"});
  EXPECT_FALSE(passes::make_rings(visible).buffers[0].ring.has_value());
}

}  // namespace
}  // namespace modelc::passes_testing
