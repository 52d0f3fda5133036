#pragma once

#include "codegen/gpu/tilings/product.h"

namespace modelc::codegen::gpu {

// A block takes some queries of one head. Each wave has 16 of them and a slice of the keys, whose scores stay in its
// registers. Shared memory holds the keys, the values and the queries, which the partial sums replace, and then
// tallies.
struct RunningAttentionTiling {
  static constexpr const char* kName = "running attention";

  Product scoring;
  SharedTile queries;
  SharedTile keys;
  ProductTiling mix;      // its right operand is the values, key by key
  int64_t step_keys = 0;  // that a wave scores at a time

  int64_t steps() const { return keys.lines / (mix.slices * step_keys); }
  int64_t queries_offset() const { return keys.bytes() + mix.right.bytes(); }
  int64_t tallies_offset() const { return std::max(queries_offset() + queries.bytes(), mix.partial_bytes()); }

  // Heads, and tiles of queries.
  Shape grid() const { return {scoring.batches, ceil_div(scoring.rows, mix.rows)}; }
  Footprint footprint() const { return {element_count(grid()), tallies_offset() + mix.rows * mix.slices * 2 * 4}; }
  std::string text() const { return std::to_string(mix.rows) + " queries"; }
};

bool has_running_attention_tiling(const Machine& machine, const RunningAttentionPattern& pattern);

RunningAttentionTiling choose_tiling(const Site& site, const RunningAttentionPattern& pattern);

}  // namespace modelc::codegen::gpu
