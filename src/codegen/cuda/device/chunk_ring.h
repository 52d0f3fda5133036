// Stages of shared memory through which one thread has the copy engine feed a product's chunks to two warpgroups.
//
// Each thread counts the chunks that it has dealt with, over all of the block's tiles. The `Blocks` blocks of a cluster
// need the same weights, and each fetches its part of them for all. So a stage is free only when all have released it.
template <int Columns, int Stages, int Blocks>
struct ChunkRing {
  static constexpr int kMultiplyingWarps = 8, kLoader = 32 * kMultiplyingWarps;
  static constexpr int kLeftElements = 128 * 64, kRightElements = Columns * 64;

  f16* const lefts = (f16*)shared;
  f16* const rights = lefts + Stages * kLeftElements;
  Barrier* const filled = (Barrier*)(rights + Stages * kRightElements);
  Barrier* const freed = filled + Stages;
  const MatrixMap* const rows;
  u32 count = 0;

  // All of the block's threads call this.
  INLINE explicit ChunkRing(const MatrixMap* map) : rows(map) {
    if (threadIdx.x == kLoader) {
      prefetch_map(rows);
      UNROLL for (int stage = 0; stage < Stages; ++stage) {
        start_barrier(filled + stage, 1);
        start_barrier(freed + stage, kMultiplyingWarps * Blocks);
      }
      publish_barriers();
    }
    __syncthreads();
    if constexpr (Blocks > 1) {
      arrive_in_cluster_unordered();
      wait_for_cluster();
    }
  }

  INLINE void load(int first_row, int first_term, const f16* weights) {
    constexpr int kPart = kRightElements / Blocks;
    const int stage = count % Stages, part = blockIdx.x % Blocks * kPart;
    if (count >= Stages) wait_at(freed + stage, count / Stages - 1);
    arrive_and_expect(filled + stage, 2 * (kLeftElements + kRightElements));
    start_copy_to_blocks<Blocks>(rights + stage * kRightElements + part, weights + part, 2 * kPart, filled + stage);
    start_tile_copy(lefts + stage * kLeftElements, rows, first_row, first_term, filled + stage);
    ++count;
  }

  // No block may end while another can still arrive at its barriers.
  INLINE void stop_loading() {
    for (u32 chunk = count > Stages ? count - Stages : 0; chunk < count; ++chunk)
      wait_at(freed + chunk % Stages, chunk / Stages);
  }

  // Starts on the next chunk, and finishes the one before it.
  INLINE void multiply(WarpgroupTile<Columns>& tile) {
    const int stage = count % Stages;
    wait_at(filled + stage, count / Stages);
    const f16* const left = lefts + stage * kLeftElements + threadIdx.x / 128 * (kLeftElements / 2);
    tile.template start<64, 128, Columns>(left, rights + stage * kRightElements);
    tile.template finish<64, 128, 1>(left);
    ++count;
  }

  // The stage of the chunk that was started `age` before the latest.
  INLINE void release(u32 age) {
    Barrier* const barrier = freed + (count - 1 - age) % Stages;
    const int lane = threadIdx.x % 32;
    __syncwarp();
    if (lane < Blocks) Blocks > 1 ? arrive_at(barrier, lane) : arrive_at(barrier);
  }
};
