#include "codegen/cuda/prelude.h"

namespace modelc::codegen::cuda {

std::string_view instructions_source() {
  return R"cuda(
typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned u32;
typedef int i32;
typedef unsigned long long u64;
typedef long long i64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };

#define INLINE __forceinline__
#define UNROLL _Pragma("unroll")
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)

// That many bytes, in registers.
template <int Bytes> struct alignas(Bytes < 16 ? Bytes : 16) raw { u32 word[Bytes / 4]; };
template <> struct raw<2> { u16 word[1]; };
template <> struct raw<1> { u8 word[1]; };

// ---- Instructions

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

// Within 2 ulp, and zero for a subnormal.
INLINE f32 quick_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE f32 quick_inverse(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// A load from global memory that stays where it is written, however much later it is used.
template <int Bytes> INLINE raw<Bytes> fetch(const void* from) {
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

// From sm_90 on a kernel starts while the one before it still runs, and may read only weights until it has waited.
// It lets the next one start only then: kernels that wait in a longer queue crowd onto the same multiprocessors.
INLINE void wait_for_inputs(u64* stamp) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  if (stamp && blockIdx.x == 0 && threadIdx.x == 0) {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    *stamp = now;
  }
}

INLINE u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// From global to shared memory, or zeros if it is not wanted.
template <int Bytes> INLINE void start_copy(void* to, const void* from, bool wanted) {
#if __CUDA_ARCH__ >= 800
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(wanted ? 16 : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from), "n"(Bytes), "r"(wanted ? Bytes : 0));
  }
#else
  const raw<Bytes> loaded = *(const raw<Bytes>*)from;
  *(raw<Bytes>*)to = wanted ? loaded : raw<Bytes>{};
#endif
}

INLINE void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Until all of the block's groups but the latest `Pending` have arrived.
template <int Pending, bool ForWgmma = false> INLINE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if (ForWgmma) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

#if __CUDA_ARCH__ >= 800
// Each thread names one row of 8 halves, and gets two halves of each 8x8 matrix.
INLINE void load_matrices(u32& a, u32& b, u32& c, u32& d, const f16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(shared_address(row)));
}

INLINE void load_matrices(u32& a, u32& b, const f16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];" : "=r"(a), "=r"(b) : "r"(shared_address(row)));
}

INLINE void load_transposed(u32& a, u32& b, u32& c, u32& d, const f16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(shared_address(row)));
}

INLINE void mma(f32 (&c)[4], u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
#else
#define EIGHT(kind, x) kind(x[0]), kind(x[1]), kind(x[2]), kind(x[3]), kind(x[4]), kind(x[5]), kind(x[6]), kind(x[7])
#define FIRST_EIGHT "{%0, %1, %2, %3, %4, %5, %6, %7}"

INLINE void wmma_load_left(u32 (&a)[8], const f16* from, int pitch) {
  asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 " FIRST_EIGHT ", [%8], %9;"
               : EIGHT("=r", a) : "r"(shared_address(from)), "r"(pitch));
}

INLINE void wmma_load_right(u32 (&b)[8], const f16* from, int pitch) {
  asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.shared.f16 " FIRST_EIGHT ", [%8], %9;"
               : EIGHT("=r", b) : "r"(shared_address(from)), "r"(pitch));
}

INLINE void wmma(f32 (&c)[8], const u32 (&a)[8], const u32 (&b)[8]) {
  asm volatile("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 " FIRST_EIGHT ", {%8, %9, %10, %11, %12, %13, %14, %15}, "
               "{%16, %17, %18, %19, %20, %21, %22, %23}, " FIRST_EIGHT ";"
               : EIGHT("+f", c) : EIGHT("r", a), EIGHT("r", b));
}

INLINE void wmma_store(f32* to, const f32 (&c)[8], int pitch) {
  asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.f32 [%8], " FIRST_EIGHT ", %9;"
               :: EIGHT("f", c), "r"(shared_address(to)), "r"(pitch) : "memory");
}
#endif

#if __CUDA_ARCH__ >= 900
INLINE void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.aligned;" ::: "memory"); }
INLINE void arrive_in_cluster_unordered() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
INLINE void wait_for_cluster() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// The same place in the shared memory of the cluster's block `rank`.
INLINE const f32* in_block(const f32* pointer, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(pointer) : "r"(rank));
  return pointer;
}
#else
INLINE const f32* in_block(const f32* pointer, int) { return pointer; }
#endif
)cuda";
}

}  // namespace modelc::codegen::cuda
