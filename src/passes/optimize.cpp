#include "passes/optimize.h"

#include <array>

#include "passes/choose_forms.h"
#include "passes/make_rings.h"
#include "passes/narrow.h"
#include "passes/recognize_gelu.h"
#include "passes/recognize_layer_norm.h"
#include "passes/simplify_products.h"
#include "passes/sink_transposes.h"

namespace modelc::passes {
namespace {

struct Pass {
  std::string_view name;
  ir::Graph (*run)(const ir::Graph&);
};

// A norm over channels is over the last axis only once transposes have sunk. Narrowing would cut the patterns apart,
// and a View that has become a Reshape no longer cancels against its inverse.
constexpr std::array kPasses{
    Pass{"sink_transposes", sink_transposes},
    Pass{"recognize_gelu", recognize_gelu},
    Pass{"recognize_layer_norm", recognize_layer_norm},
    Pass{"narrow", narrow},
    Pass{"choose_forms", choose_forms},
    Pass{"simplify_products", simplify_products},
};

}  // namespace

pipeline::Program optimize(pipeline::Program program, const Observer& observer) {
  // Rings come first: they span stages, and their pattern is plainest before anything has moved.
  program = make_rings(std::move(program));
  for (pipeline::Stage& stage : program.stages) {
    if (observer) observer(stage.name, "make_rings", stage.graph);
    for (const Pass& pass : kPasses) {
      stage.graph = pass.run(stage.graph);
      if (observer) observer(stage.name, pass.name, stage.graph);
    }
  }
  return program;
}

}  // namespace modelc::passes
