#include "codegen/cpu/isa.h"

#include <algorithm>
#include <array>

#include "base/cpu_features.h"
#include "base/error.h"

namespace modelc::codegen::cpu {
namespace {

// The flags name single extensions, so that code uses nothing that `features` does not check for.
Isa x86_level(int level) {
  Isa isa{"x86-64", {}, {"-march=x86-64"}, 4, 16};
  const auto require = [&](std::initializer_list<const char*> features) {
    for (const char* feature : features) {
      isa.features.emplace_back(feature);
      isa.compiler_flags.push_back(std::string("-m") + feature);
    }
  };
  if (level >= 2) require({"sse4.2"});
  if (level >= 3) {
    require({"avx2", "fma", "f16c"});
    isa.compiler_flags.emplace_back("-mtune=skylake");
    isa.lanes = 8;
    isa.multiplies_shorts = true;
  }
  if (level >= 4) {
    require({"avx512f", "avx512bw", "avx512dq", "avx512vl"});
    isa.compiler_flags.emplace_back("-mprefer-vector-width=512");
    isa.lanes = 16;
    isa.registers = 32;
    isa.outruns_cache = true;
  }
  return isa;
}

// Only kernels that multiply halves need more than Armv8.0, and they say so themselves.
Isa arm(bool multiplies_halves) {
  return {.architecture = "aarch64",
          .features = {"neon"},
          .compiler_flags = {"-march=armv8-a"},
          .lanes = 4,
          .registers = 32,
          .multiplies_halves = multiplies_halves};
}

Isa native_isa() {
  // Zen 4 has the adders too, but paired sums lengthened the driving model's step there by 9%.
  constexpr int kZen5 = 26;
  // On the first of them, rounding to shorts lengthened steps by 3 to 11%.
  constexpr int kZen1And2 = 23;
  const std::string architecture = host_architecture();
  const std::vector<std::string> present = host_cpu_features();
  if (architecture == "aarch64") return arm(std::ranges::count(present, kHalfFeature) > 0);
  if (architecture != "x86-64") return {architecture};
  for (int level = 4; level > 1; --level) {
    Isa isa = x86_level(level);
    isa.has_spare_adders = level == 4 && amd_family() >= kZen5;
    isa.has_slow_shorts = amd_family() == kZen1And2;
    isa.multiplies_bytes = level == 4 && std::ranges::count(present, kByteFeature) > 0;
    isa.has_matrix_unit = isa.multiplies_bytes && std::ranges::count(present, kMatrixFeature) > 0;
    const auto is_present = [&](const std::string& name) { return std::count(present.begin(), present.end(), name); };
    if (std::all_of(isa.features.begin(), isa.features.end(), is_present)) return isa;
  }
  return x86_level(1);
}

}  // namespace

Isa isa_named(const std::string& name) {
  if (name == "native") return native_isa();
  if (name == "aarch64" || name == "armv8.2-a") return arm(name != "aarch64");
  constexpr std::array kLevels{"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  for (size_t i = 0; i < kLevels.size(); ++i) {
    if (name == kLevels.at(i)) return x86_level(static_cast<int>(i) + 1);
  }
  fail("unknown CPU {}: --cpu takes native, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, aarch64 or armv8.2-a",
       quote(name));
}

}  // namespace modelc::codegen::cpu
