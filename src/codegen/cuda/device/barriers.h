// The barriers in shared memory of sm_90 and later. A barrier's phase ends when all its members have arrived and all
// the bytes that it expects have been copied. Phases are counted from 0.

typedef u64 Barrier;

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

INLINE void arrive_and_expect(Barrier* barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

// The next phase must not end before this returns.
INLINE void wait_at(Barrier* barrier, u32 phase) {
  for (u32 has_ended = 0; !has_ended;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(has_ended)
                 : "r"(shared_address(barrier)), "r"(phase % 2)
                 : "memory");
  }
}
