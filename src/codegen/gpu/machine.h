// All that planning knows of a GPU. A target fills this in from an architecture's name alone, so that every computer
// compiles the same kernels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/gpu/costs.h"

namespace modelc::codegen::gpu {

// In every block, so that any kernels can share a launch. Only a product's ring adds more, which other kernels end.
constexpr int64_t kThreads = 256;

// A wave's load takes longer for each line of the cache that it touches, so temporaries and weights start on one.
constexpr int64_t kCacheLineBytes = 128;

// The rows and the terms of one step of a wave's tile, on every machine.
constexpr int64_t kTileRows = 16;
constexpr int64_t kTileTerms = 16;

// What the target's HalfTile can do.
struct MatrixUnit {
  int64_t columns = 16;              // of its smallest tile
  bool takes_short_rows = false;     // the left operand may have fewer than kTileRows lines in shared memory
  bool transposes = false;           // the right operand may lie term by term
  bool finds_moments = false;        // it can sum the left operand's rows and their squares, for a folded norm
  bool has_running_softmax = false;  // the target defines a RunningSoftmax for its sums

  // Of the left operand in shared memory, for a tile of `tile_rows` in a product of `rows`.
  int64_t lines_for(int64_t rows, int64_t tile_rows) const {
    return rows < kTileRows && takes_short_rows ? rows : tile_rows;
  }
};

// Four waves that multiply as one, straight from shared memory and in the background, as Hopper's wgmma does.
struct WaveGroups {
  static constexpr int64_t kRows = 64;
  static constexpr int64_t kTerms = 64;  // of one step, which fill a swizzled line

  std::vector<int64_t> columns;  // that the target's WarpgroupTile has; none if the machine has no such groups
};

struct Machine {
  std::string name;  // in the keys of tuning files
  int64_t multiprocessors = 0;
  int64_t wave_size = 32;
  size_t most_arguments = 0;  // pointers that one launch can be given

  int64_t shared_bytes = 0;         // the most that a block may use
  int64_t paired_shared_bytes = 0;  // the most with which two blocks fit on a multiprocessor, as a product's should
  // A block that takes from `least` to `most` bytes has a multiprocessor to itself. They are 0 where that does not pay.
  struct {
    int64_t least = 0;
    int64_t most = 0;
  } sole_shared_bytes{};

  MatrixUnit matrix{};
  WaveGroups wave_groups{};
  int64_t cluster_blocks = 1;      // the most blocks that can read each other's shared memory
  bool overlaps_launches = false;  // blocks start, and load their weights, while the launch before still runs
  // It has no asynchronous copies, so a product's next chunks wait in registers.
  bool copies_through_registers = false;
  Costs costs{};

  int64_t waves() const { return kThreads / wave_size; }  // in a block
  // As placement.h describes.
  bool keeps_blocks_apart() const { return overlaps_launches && sole_shared_bytes.least > 0; }
  // How many multiprocessors so many blocks take up, if each has its own.
  double span(int64_t blocks, int64_t cluster) const {
    return static_cast<double>(blocks) * (cluster > 2 ? costs.product.large_cluster_crowding : 1);
  }
  bool has_wave_groups() const { return !wave_groups.columns.empty(); }
};

}  // namespace modelc::codegen::gpu
