// A stash is a folder of prebuilt artifacts. Each artifact carries its recipe, so that a compile can tell whether the
// one there is what it would build.
#pragma once

#include <string>
#include <vector>

#include "artifact/manifest.h"
#include "base/atomic_file.h"
#include "compiler/options.h"
#include "pipeline/program.h"

namespace modelc::compiler {

constexpr const char* kRecipeSection = "recipe";

// A line "WHAT: VALUE" for all that decides what an artifact computes and where it runs. Options that say the same
// thing in two ways give the same text. Limits, tuning and the C compiler are no part of it.
std::string recipe_of(const pipeline::Program& program, const std::vector<artifact::SourceFile>& sources,
                      codegen::Precision precision, const Options& options);

// Fills `copy` with the artifact of the output's name in options.stash_directory. Throws Error, with the reason, unless
// that is whole, has this recipe, and passes its self-test if this machine can run it.
void copy_from_stash(const std::string& recipe, const Options& options, AtomicFile& copy);

}  // namespace modelc::compiler
