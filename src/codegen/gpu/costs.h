// The numbers by which tilings are ranked. Times are cycles of one multiprocessor, and rates are for one of its cycles.
//
// Each default was fitted by hand on an H100, until the model's first choices for the stand-ins' layers came close to
// those of `--tune`. They rank tilings and do not predict times. A machine replaces those that it knows better.
#pragma once

#include <cstdint>

namespace modelc::codegen::gpu {

struct ProductCosts {
  double loaded_bytes = 26;      // from the second-level cache into shared memory
  double shared_bytes = 128;     // from shared memory into registers
  double half_products = 1200;   // multiply-adds on the matrix units
  double float_products = 100;   // multiply-adds in float32
  double preloaded_share = 0.7;  // of the weights' first chunks, which arrives before the kernel's inputs do

  double repeated_loading = 0.25;  // of rows into registers, by each further wave, against the first

  double step = 12;               // to issue one step of a wave's tile
  double chunk = 40;              // for the barrier between two chunks
  double unhidden_reading = 0.5;  // the share of the shorter of reading and multiplying that the longer does not hide
  double unhidden_loading = 0.3;  // the same for loading and computing
  double unhidden_loading_of_two_chunks = 0.8;  // or of one

  double wave_group_time = 0.7;  // of a wave group's multiplying, against that of single waves
  double wave_group_chunk = 60;  // to start and await it
  // Over the many steps of a large product, single waves also wait for their operands, and take this many times as
  // long. They seldom beat a wave group that fits.
  double stalls = 1.6;
  double stalls_beside_wave_groups = 2.6;

  double partial_bytes = 64;            // of the slices' sums, through shared memory
  double results = 5;                   // through the epilogue
  double cluster = 2400;                // for the two barriers of a cluster
  double cluster_block = 600;           // more for each of its blocks, which must find room together
  double cluster_bytes = 16;            // of other blocks' sums
  double large_cluster_crowding = 1.2;  // clusters of four or more leave some multiprocessors unused

  // How many times a block's own time a launch takes, by its blocks for each multiprocessor. Below the sparse load
  // hardly any two share one. Above it some do, and the launch ends with those.
  double sparse_load = 0.55;
  double sparse_crowding = 1.2;
  double least_dense_crowding = 1.8;
  double uneven_load = 0.3;
  // In place of those four, for a GPU with so few multiprocessors that the last block on one of them matters. A launch
  // then takes as long as the most blocks on any, and as two at least: one alone leaves the waits for memory empty.
  bool counts_whole_blocks = false;

  double round = 1000;       // to start and end two blocks on each multiprocessor
  double sole_round = 1400;  // the same for one block that has it to itself
  double sole_launch = 300;  // such blocks cannot wait beside those of the launch before

  double ring_time = 0.8;     // of a ring's tile, against that of wave groups which load for themselves
  double ring_round = 700;    // for the latency of its epilogue
  double ring_launch = 5000;  // its blocks need a whole multiprocessor each, and have loaded nothing when they start

  int64_t large_multiplications = int64_t{1} << 26;  // from here on a product is large, and wave groups pay
  int64_t stages = 4;                                // chunks that shared memory should hold
  int64_t sole_stages = 5;
  int64_t sole_stages_with_moments = 3;  // a folded norm makes each chunk's end dearer to a wave group
  int64_t least_terms_in_split = 128;
  int64_t least_terms_in_group_slices = 512;
  int64_t most_folded_rows = 64;  // with more, summing the rows in every block costs more than a norm's own launch
  int64_t most_folded_multiplications = int64_t{1} << 30;  // the same for wave groups
};

struct DepthwiseCosts {
  int64_t result = 25;    // instructions of an epilogue
  int64_t slowness = 16;  // of its multiply-adds, against those of the matrix units
  int64_t issuing_waves = 4;
  int64_t sector_channels = 16;  // memory moves in sectors of so many halves, one in a cycle
  int64_t load_pass = 80;        // in which each thread loads a vector of the image
  double block = 150;
  double crowding_apart = 1.3;  // how many times its own cycles a block takes on a multiprocessor of its own
  double round = 800;           // to start and end two blocks on each multiprocessor
};

struct Costs {
  ProductCosts product;
  DepthwiseCosts depthwise;
  int64_t resident_blocks = 4;           // of a kernel that needs few registers, on one multiprocessor
  double scattered_access = 0.1;         // of an element's own load or store, against a branch that waits for its loads
  int64_t operations_per_byte = 100;     // that the matrix units do while a byte arrives
  int64_t short_launch_bytes = 1 << 18;  // of work for each multiprocessor, up to which a launch is mostly latency
  size_t prefetch_distance = 2;          // launches by which the cache is asked for weights before they are read
  int64_t most_prefetched_bytes = 4 << 20;
  int64_t most_light_blocks = 8;  // for each multiprocessor, in a launch that also has kernels with large tiles
  int64_t least_share = 4;        // multiprocessors that a small group counts on in a shared launch
};

}  // namespace modelc::codegen::gpu
