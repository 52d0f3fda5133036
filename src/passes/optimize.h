#pragma once

#include <functional>
#include <string_view>

#include "pipeline/program.h"

namespace modelc::passes {

// Told the graph of a stage after each pass.
using Observer = std::function<void(std::string_view stage, std::string_view pass, const ir::Graph&)>;

// Runs every pass on every stage. Buffers may become rings and ring heads are added; the interface stays as it is.
pipeline::Program optimize(pipeline::Program program, const Observer& observer = {});

}  // namespace modelc::passes
