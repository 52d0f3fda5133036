// What a kernel of sm_90 and later can do while the launch before it still runs.

// Lets the next launch start as soon as there is room for it.
INLINE void start_next_launch() { asm volatile("griddepcontrol.launch_dependents;"); }

// A thread's registers in the two kinds of launch of gpu/placement.h, of the 256 that two blocks have between them.
// Before NVRTC 12.4 they cannot be given, and a block may then have to wait for the one before it to end.
#ifdef __maxnreg__
#define WITH_CLAIMED_REGISTERS __maxnreg__(136)
#define WITH_UNCLAIMED_REGISTERS __maxnreg__(120)
#else
#define WITH_CLAIMED_REGISTERS __launch_bounds__(256, 1)
#define WITH_UNCLAIMED_REGISTERS __launch_bounds__(256, 2)
#endif

// Makes the kernel need over half of a multiprocessor's registers. No stamp is at an odd address, so this never runs.
INLINE void claim_registers(u64* stamp) {
  constexpr int kWords = 128;
  if (__builtin_expect((u64)stamp % 2 == 0, true)) return;
  volatile u32* const memory = (u32*)stamp + threadIdx.x;
  u32 words[kWords];
  UNROLL for (int i = 0; i < kWords; ++i) words[i] = memory[i];
  UNROLL for (int i = 0; i < kWords; ++i) memory[i] = words[kWords - 1 - i];
  __trap();
}

// A hint to work out the operands of a later start_copy() now.
template <int Bytes>
INLINE void prepare_copy(void* to, const void* from, bool wanted) {
  asm volatile("" ::"r"(shared_address(to)), "l"(from), "r"(wanted ? Bytes : 0));
}

#if __CUDACC_VER_MAJOR__ >= 12
// Has the second-level cache fetch `bytes`, of which a block asks for `each`. Both are multiples of 16.
INLINE void prefetch(const void* first, u32 bytes, u32 each) {
  const u32 start = blockIdx.x * each;
  if (threadIdx.x != blockDim.x - 1 || start >= bytes) return;
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"((const u8*)first + start),
               "r"(min(each, bytes - start)));
}

// Bulk copies are made by the multiprocessor's copy engine. They take no instructions from the running launch, and
// delay its end less than ordinary loads do. Addresses and sizes are multiples of 16. A kernel has either one round of
// them, or one for each chunk.
__shared__ Barrier bulk_barriers[16];

template <int Slots>
INLINE void start_bulk_barriers() {
  if (threadIdx.x != 0) return;
  UNROLL for (int slot = 0; slot < Slots; ++slot) start_barrier(bulk_barriers + slot, 1);
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Only sm_90 may be built by an NVRTC before 12.8, which has just the first form. For sm_120, that one is a slow call.
#if __CUDA_ARCH__ < 1000
#define BULK_COPY_TO_OWN_BLOCK "cp.async.bulk.shared::cluster.global"
#else
#define BULK_COPY_TO_OWN_BLOCK "cp.async.bulk.shared::cta.global"
#endif

// Weights are read once in a step, and must not push the code and the activations out of the cache. Of a cp.async with
// this policy, NVRTC before 13.4 can make an illegal instruction.
INLINE void copy_weights(void* to, const void* from, u32 bytes, Barrier* barrier) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(BULK_COPY_TO_OWN_BLOCK
               ".mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
               "l"(from), "r"(bytes), "r"(shared_address(barrier)), "l"(policy)
               : "memory");
}

// One round. Only the first thread takes part, so a barrier must follow the wait.
INLINE void begin_bulk_copies() { start_bulk_barriers<1>(); }

INLINE void start_bulk_copy(void* to, const void* from, u32 bytes) {
  if (threadIdx.x != 0) return;
  asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(shared_address(bulk_barriers)), "r"(bytes)
               : "memory");
  // A block starts just when the launch before it is released, and that one's inputs should not queue behind weights.
  constexpr u32 kInputCycles = 600;  // about one trip to the second-level cache on an H100
  for (const u32 start = clock(); (u32)clock() - start < kInputCycles;) {
  }
  copy_weights(to, from, bytes, bulk_barriers);
}

INLINE void wait_for_bulk_copies() {
  if (threadIdx.x == 0) {
    arrive_at(bulk_barriers);
    wait_at(bulk_barriers, 0);
  }
  __syncwarp();
}

// A copy for each chunk, of which `Slots` may be under way. All threads wait for a chunk, and pass a barrier, before
// the one that takes over its slot starts.
template <int Slots>
INLINE void begin_chunk_copies() {
  start_bulk_barriers<Slots>();
  __syncthreads();
}

template <int Slots>
INLINE void start_chunk_copy(u32 chunk, void* to, const void* from, u32 bytes) {
  if (threadIdx.x != 0) return;
  Barrier* const barrier = bulk_barriers + chunk % Slots;
  arrive_and_expect(barrier, bytes);
  copy_weights(to, from, bytes, barrier);
}

template <int Slots>
INLINE void wait_for_chunk_copy(u32 chunk) {
  wait_at(bulk_barriers + chunk % Slots, chunk / Slots);
  __syncwarp();
}
#else
// NVRTC 11.8 has sm_90, but not its copy engine.
INLINE void prefetch(const void*, u32, u32) {}
INLINE void begin_bulk_copies() {}
INLINE void start_bulk_copy(void* to, const void* from, u32 bytes) {
  for (u32 i = 16 * threadIdx.x; i < bytes; i += 16 * blockDim.x)
    start_copy<16>((u8*)to + i, (const u8*)from + i, true);
}
INLINE void wait_for_bulk_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// These copies join the group of the chunk's rows, or an earlier one.
template <int Slots>
INLINE void begin_chunk_copies() {}
template <int Slots>
INLINE void start_chunk_copy(u32, void* to, const void* from, u32 bytes) {
  start_bulk_copy(to, from, bytes);
}
template <int Slots>
INLINE void wait_for_chunk_copy(u32) {}
#endif
