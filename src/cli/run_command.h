#pragma once

#include <string>

#include "cli/open_model.h"

namespace modelc::cli {

struct RunOptions {
  ModelOptions model;
  std::string inputs;
  std::string outputs;
};

// `modelc run`: one step for each row of the input arrays. The output file appears only if every step succeeds.
void run_command(const RunOptions& options);

}  // namespace modelc::cli
