// NVIDIA's side of gpu/device/primitives.h, apart from the copies.

#define INLINE __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_VECTOR UNROLL
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)

extern __shared__ __align__(1024) u8 shared[];

INLINE f32 exact_add(f32 a, f32 b) { return __fadd_rn(a, b); }
INLINE f32 exact_mul(f32 a, f32 b) { return __fmul_rn(a, b); }
INLINE f64 exact_mul(f64 a, f64 b) { return __dmul_rn(a, b); }
INLINE f32 exact_div(f32 a, f32 b) { return __fdiv_rn(a, b); }

INLINE f32 from_half(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE u16 to_half(f32 value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

INLINE u32 to_halves(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
#else
  return to_half(low) | (u32)to_half(high) << 16;
#endif
}

// Zero times an infinity is NaN, and any other half stays as it is.
#define MARKS_OVERFLOWS
INLINE u32 mark_overflows(u32 halves) {
  asm("fma.rn.f16x2 %0, %0, %1, %0;" : "+r"(halves) : "r"(0));
  return halves;
}

INLINE f32 quick_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE f32 quick_inverse(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// As a function, this keeps NVRTC from joining the addresses of two branches.
#define RAW_AT(bytes, address) (*(raw<bytes>*)(address))

template <int Bytes>
INLINE raw<Bytes> fetch(const void* from) {
  raw<Bytes> to;
  if constexpr (Bytes >= 16) {
    UNROLL for (int i = 0; i < Bytes / 4; i += 4) {
      asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to.word[i]), "=r"(to.word[i + 1]), "=r"(to.word[i + 2]), "=r"(to.word[i + 3])
                   : "l"((const u32*)from + i));
    }
  } else if constexpr (Bytes == 8) {
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(to.word[0]), "=r"(to.word[1]) : "l"(from));
  } else if constexpr (Bytes == 4) {
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(to.word[0]) : "l"(from));
  } else {
    u16 small;
    if constexpr (Bytes == 2) asm volatile("ld.global.u16 %0, [%1];" : "=h"(small) : "l"(from));
    if constexpr (Bytes == 1) asm volatile("ld.global.u8 %0, [%1];" : "=h"(small) : "l"(from));
    to.word[0] = small;
  }
  return to;
}

INLINE void keep_order() {}

template <class T>
INLINE void compute_here(T value) {
  if constexpr (sizeof(T) == 4) asm volatile("" ::"r"(*(const u32*)&value));
  if constexpr (sizeof(T) == 8) asm volatile("" ::"l"(*(const u64*)&value));
}

// From sm_90 on a kernel starts while the one before it still runs, and may read only weights until it has waited.
// Unless it has a claim of gpu/placement.h, it lets the next one start only then: kernels that wait in a longer queue
// crowd onto the same multiprocessors.
INLINE void wait_for_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The stamp has a wait of its own, so that it puts nothing between the other one and the loads.
INLINE void wait_for_inputs(u64* stamp) {
  if (stamp && blockIdx.x == 0 && threadIdx.x < 32) {
    wait_for_launch();
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(*stamp));
  }
  wait_for_launch();
}

INLINE u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

#if __CUDA_ARCH__ >= 900
INLINE void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
INLINE void arrive_in_cluster_unordered() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
INLINE void wait_for_cluster() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

INLINE const f32* in_block(const f32* pointer, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(pointer) : "r"(rank));
  return pointer;
}
#else
INLINE const f32* in_block(const f32* pointer, int) { return pointer; }
#endif
