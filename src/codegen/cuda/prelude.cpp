#include "codegen/cuda/prelude.h"

#include "base/error.h"
#include "codegen/print/device_code.h"
#include "codegen/print/text.h"
#include "codegen/simulator/backend.h"

namespace modelc::codegen::cuda {
namespace {

constexpr std::string_view kWgmma = R"cuda(
INLINE void wgmma(f32 (&c)[$across][4], u64 left, u64 right) {
  asm volatile("{ .reg .pred add; setp.eq.u32 add, 0, 0; wgmma.mma_async.sync.aligned.$shape.f32.f16.f16 "
               "{$registers}, %$left, %$right, add, 1, 1, 0, 0; }"
               : $sums : "l"(left), "l"(right));
}
)cuda";

std::string print_wgmma(int columns) {
  std::string registers;
  std::string sums;
  for (int i = 0; i < columns / 2; ++i) {
    registers += fmt::format("{}%{}", i > 0 ? ", " : "", i);
    sums += fmt::format("{}\"+f\"(c[{}][{}])", i > 0 ? ", " : "", i / 4, i % 4);
  }
  return fill(kWgmma, {{"across", columns / 8},
                       {"shape", fmt::format("m64n{}k16", columns)},
                       {"registers", registers},
                       {"left", columns / 2},
                       {"right", columns / 2 + 1},
                       {"sums", sums}});
}

}  // namespace

std::string print_instructions(const Architecture& architecture) {
  std::string text = device_code({"cuda/device/intrinsics.h"});
  text += architecture.has_mma() ? device_code({"cuda/device/mma_instructions.h"})
                                 : device_code({"gpu/device/plain_copies.h", "cuda/device/wmma_instructions.h"});
  if (architecture.has_clusters()) text += device_code({"cuda/device/barriers.h", "cuda/device/overlap.h"});
  if (!architecture.has_wgmma()) return text;
  text += device_code({"cuda/device/copy_engine.h", "cuda/device/wgmma_instructions.h"}) + "\n#ifdef HAS_WGMMA\n";
  for (const int columns : kWarpgroupColumns) text += print_wgmma(columns);
  return text + "#endif\n";
}

std::string print_simulated_instructions(const Architecture& architecture) {
  std::string text = simulator::print_intrinsics();
  text += architecture.has_mma() ? device_code({"simulator/device/async_copies.h", "simulator/device/mma.h"})
                                 : device_code({"gpu/device/plain_copies.h", "simulator/device/wmma.h"});
  if (architecture.has_clusters()) text += device_code({"simulator/device/overlap.h"});
  if (architecture.has_wgmma()) text += device_code({"simulator/device/copy_engine.h", "simulator/device/wgmma.h"});
  return text;
}

std::string print_matrix_tiles(const Architecture& architecture) {
  std::string text = architecture.has_mma() ? device_code({"cuda/device/mma_tile.h", "cuda/device/running_softmax.h"})
                                            : device_code({"cuda/device/wmma_tile.h"});
  if (architecture.has_wgmma()) text += device_code({"cuda/device/warpgroup_tile.h", "cuda/device/chunk_ring.h"});
  return text;
}

}  // namespace modelc::codegen::cuda
