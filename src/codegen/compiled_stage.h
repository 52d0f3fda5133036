#pragma once

#include <string>
#include <vector>

#include "artifact/manifest.h"
#include "artifact/section_source.h"

namespace modelc::codegen {

enum class Precision : uint8_t { Fp32, Fp16 };

// What a target makes of one stage.
struct CompiledStage {
  artifact::Stage stage;
  std::vector<artifact::SectionSource> sections;  // they read the stage's graph, which must outlive them
  std::string source;
};

}  // namespace modelc::codegen
