#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace modelc::codegen::cpu {

// The instructions that kernels may use.
struct Isa {
  std::string architecture;
  std::vector<std::string> features;        // needed at run time
  std::vector<std::string> compiler_flags;  // understood by both gcc and clang
  int64_t lanes = 4;                        // floats in a vector
  int64_t registers = 16;                   // vectors
  bool has_spare_adders = false;            // two additions can run beside two multiply-adds, in 16 lanes
  bool multiplies_shorts = false;           // 16-bit integers, two in a lane
  bool has_slow_shorts = false;             // one unit does so, and two multiply floats
  bool multiplies_halves = false;           // and adds them as halves, twice as fast as floats
  bool multiplies_bytes = false;            // four in a lane at once, with VNNI
  bool has_matrix_unit = false;             // AMX, for bytes
  bool outruns_cache = false;  // converting halves costs less than the traffic that they save; not so on Zen 3

  bool has(std::string_view feature) const { return std::ranges::count(features, feature) > 0; }
};

// For a name that `--cpu` takes. An Error lists those.
Isa isa_named(const std::string& name);

}  // namespace modelc::codegen::cpu
