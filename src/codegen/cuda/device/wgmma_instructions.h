// The warpgroup instructions of sm_90a. wgmma() itself names each of its registers, so prelude.cpp prints one for each
// number of columns.

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HAS_WGMMA

INLINE void begin_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void end_wgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
INLINE void wait_for_wgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving a use of the value across this point.
INLINE void pin(f32& value) { asm volatile("" : "+f"(value)::"memory"); }
#endif
