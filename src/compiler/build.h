#pragma once

#include "artifact/writer.h"
#include "compiler/options.h"

namespace modelc::compiler {

// Optimises a program, compiles its stages and gives their sections to `writer`. The manifest has no provenance yet.
artifact::Manifest build_stages(pipeline::Program program, const Options& options, codegen::Precision precision,
                                artifact::Writer& writer);

}  // namespace modelc::compiler
