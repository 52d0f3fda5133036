#include "codegen/gpu/placement.h"

namespace modelc::codegen::gpu {

std::vector<Claim> choose_claims(const Machine& machine, std::span<const Footprint> launches) {
  std::vector<Claim> claims(launches.size(), Claim::None);
  if (!machine.keeps_blocks_apart()) return claims;
  const auto is_sole = [&](size_t i) {
    return i < launches.size() && launches[i].shared_bytes >= machine.sole_shared_bytes.least;
  };
  for (size_t i = 0; i < launches.size(); ++i) {
    if (machine.span(launches[i].blocks, launches[i].cluster) > static_cast<double>(machine.multiprocessors)) continue;
    const bool is_shared_memory_taken = (i > 0 && claims[i - 1] == Claim::SharedMemory) || is_sole(i + 1);
    claims[i] = is_shared_memory_taken && !is_sole(i) ? Claim::Registers : Claim::SharedMemory;
  }
  return claims;
}

}  // namespace modelc::codegen::gpu
