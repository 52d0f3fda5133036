// The copy engine of sm_90 and later, and its barriers in shared memory. A barrier's phase ends when all its members
// have arrived and all the bytes that it expects have been copied. Phases are counted from 0.

typedef u64 Barrier;

// For a kernel that needs fewer threads than its launch has. __syncthreads() does not wait for those that have ended.
INLINE bool ends_as_spare_thread(u32 needed) { return threadIdx.x >= needed; }

// One thread starts a block's barriers, and then shows them to the copy engine and to the cluster.
INLINE void start_barrier(Barrier* barrier, u32 members) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(members) : "memory");
}
INLINE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

INLINE void arrive_at(Barrier* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

// At the same place in the cluster's block `rank`.
INLINE void arrive_at(Barrier* barrier, int rank) {
  u32 address = shared_address(barrier);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address) : "memory");
}

INLINE void wait_at(Barrier* barrier, u32 phase) { wait_for_phase(shared_address(barrier), phase); }

INLINE void arrive_and_expect(Barrier* barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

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
