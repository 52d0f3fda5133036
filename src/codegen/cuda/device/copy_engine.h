// What a ring asks of the copy engine of sm_90. Its copies end at the barriers of barriers.h.

// For a kernel that needs fewer threads than its launch has. __syncthreads() does not wait for those that have ended.
INLINE bool ends_as_spare_thread(u32 needed) { return threadIdx.x >= needed; }

// One read of global memory that reaches the same place, and the same barrier, in each of a cluster's `Blocks` blocks.
template <int Blocks>
INLINE void start_copy_to_blocks(void* to, const void* from, u32 bytes, Barrier* barrier) {
  if constexpr (Blocks == 1) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(barrier))
                 : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], "
        "%4;" ::"r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(barrier)), "h"((u16)((1 << Blocks) - 1))
        : "memory");
  }
}

// Of an artifact::MappedMatrix.
struct alignas(64) MatrixMap {
  u64 words[16];
};

INLINE void prefetch_map(const MatrixMap* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory"); }

// A tile of 128 rows by 64 halves, swizzled as for wgmma. Beyond the matrix it has zeros.
INLINE void start_tile_copy(f16* to, const MatrixMap* map, int row, int column, Barrier* barrier) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          shared_address(to)),
      "l"(map), "r"(column), "r"(row), "r"(shared_address(barrier))
      : "memory");
}
