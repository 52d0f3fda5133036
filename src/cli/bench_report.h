#pragma once

#include <string>

#include "cli/bench.h"

namespace modelc::cli {

// Each ends with a newline. docs/cli.md lists the keys.
std::string bench_text(const BenchResult& result);
std::string bench_json(const BenchResult& result);

}  // namespace modelc::cli
