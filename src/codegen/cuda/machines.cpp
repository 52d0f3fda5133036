#include "codegen/cuda/machines.h"

#include <algorithm>
#include <cmath>

namespace modelc::codegen::cuda {
namespace {

constexpr int64_t kKibibyte = 1024;

// One product of an architecture, by NVIDIA's published figures.
struct Card {
  int architecture;
  int64_t multiprocessors;
  int64_t shared_kibibytes;  // of each multiprocessor
  double half_products;      // dense multiply-adds with float32 sums, in one cycle of a multiprocessor
  double gigahertz;
  double memory_gigabytes;  // in a second

  double products_per_byte() const {
    return static_cast<double>(multiprocessors) * half_products * gigahertz / memory_gigabytes;
  }
};

constexpr Card kOrin{87, 8, 164, 1024, 1.02, 102};  // Jetson Orin Nano Super; an Orin NX has as many multiprocessors
constexpr Card kAda{89, 60, 100, 256, 2.61, 504};   // GeForce RTX 4070 Ti
constexpr Card kHopper{90, 132, 228, 2048, 1.83, 3350};  // H100 SXM, on which gpu::Costs was fitted

// Costs for which nothing is published stay those of the H100.
void describe_card(const Card& card, gpu::Machine& machine) {
  constexpr int64_t kReservedKibibytes = 1;  // by the system, for each block
  machine.multiprocessors = card.multiprocessors;
  machine.paired_shared_bytes =
      std::min(machine.shared_bytes, (card.shared_kibibytes / 2 - kReservedKibibytes) * kKibibyte);
  gpu::Costs& costs = machine.costs;
  costs.product.half_products = std::min(costs.product.half_products, card.half_products);
  costs.operations_per_byte = std::lround(static_cast<double>(costs.operations_per_byte) * card.products_per_byte() /
                                          kHopper.products_per_byte());
}

// For architectures without a card.
int64_t typical_multiprocessors(int architecture) {
  switch (architecture) {
    case 72: return 8;     // Jetson AGX Xavier
    case 75: return 40;    // T4
    case 100: return 132;  // as the H100 that it follows
    default: return 64;
  }
}

}  // namespace

gpu::Machine machine_of(const Architecture& architecture) {
  // 99 KiB is what every GPU with mma allows, so that later ones can run the PTX. Only sm_90 goes beyond it.
  const int64_t shared_bytes = (architecture.has_mma() ? 99 : 64) * kKibibyte;
  gpu::Machine machine{.name = architecture.name(),
                       .multiprocessors = typical_multiprocessors(architecture.number),
                       .most_arguments = 500,  // a kernel's arguments have 4 KiB
                       .shared_bytes = shared_bytes,
                       .paired_shared_bytes = shared_bytes};
  if (architecture.has_mma()) {
    machine.matrix = {
        .columns = 8, .takes_short_rows = true, .transposes = true, .finds_moments = true, .has_running_softmax = true};
  }
  if (architecture.has_clusters()) {
    machine.cluster_blocks = 8;
    machine.overlaps_launches = true;
    // The barrier of bulk copies takes a kibibyte with its alignment, and only sm_90 is known to have more than 99.
    if (!architecture.has_wgmma()) machine.paired_shared_bytes = machine.shared_bytes -= kKibibyte;
  }
  if (architecture.has_wgmma()) {
    machine.wave_groups.columns.assign(kWarpgroupColumns.begin(), kWarpgroupColumns.end());
    machine.sole_shared_bytes = {(kHopper.shared_kibibytes / 2 + 1) * kKibibyte, 200 * kKibibyte};
  }
  for (const Card& card : {kOrin, kAda, kHopper}) {
    if (card.architecture == architecture.number) describe_card(card, machine);
  }
  return machine;
}

}  // namespace modelc::codegen::cuda
