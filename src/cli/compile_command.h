#pragma once

namespace CLI {
class App;
}

namespace modelc::cli {

// Adds `compile` and `compile-warp`.
void add_compile_commands(CLI::App& app);

}  // namespace modelc::cli
