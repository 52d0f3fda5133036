// AMD's side of gpu/device/primitives.h, apart from the copies and maths.h. RDNA is defined as 3 or 4 before it.

#define __global__ __attribute__((global))
// A SIMD has 256 registers for each of the four waves that two blocks give it, so no more need be said.
#define __launch_bounds__(threads, blocks) __attribute__((amdgpu_flat_work_group_size(threads, threads)))
#define INLINE __attribute__((device, always_inline)) inline
#define UNROLL _Pragma("unroll")
#define UNROLL_VECTOR UNROLL

template <class T, int N>
using native = T __attribute__((ext_vector_type(N)));

// Clang takes an access to a struct apart, and joins the words of shared memory again badly. A vector stays whole.
template <int Bytes>
struct Place {
  typedef native<u32, Bytes / 4> Words __attribute__((aligned(alignof(raw<Bytes>))));
  Words* words;

  INLINE Place(const void* address) : words((Words*)address) {}
  INLINE operator raw<Bytes>() const { return __builtin_bit_cast(raw<Bytes>, *words); }
  INLINE void operator=(raw<Bytes> bits) const { *words = __builtin_bit_cast(Words, bits); }
};

template <int Bytes>
INLINE decltype(auto) place_at(const void* address) {
  if constexpr (Bytes > 4) {
    return Place<Bytes>(address);
  } else {
    return *(raw<Bytes>*)address;
  }
}
#define RAW_AT(bytes, address) place_at<bytes>(address)

extern __attribute__((shared, aligned(16))) u8 shared[];

struct Number {
  u32 x;
};
#define threadIdx (Number{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (Number{__builtin_amdgcn_workgroup_id_x()})

// Threads meet only in shared memory. With clang's own fences, a barrier also waits for the loads that are in flight.
INLINE void __syncthreads() {
#if RDNA == 4
  asm volatile("s_wait_dscnt 0\n s_barrier_signal -1\n s_barrier_wait -1" ::: "memory");
#else
  asm volatile("s_waitcnt lgkmcnt(0)\n s_barrier" ::: "memory");
#endif
}

INLINE void __syncwarp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

INLINE void keep_order() { __builtin_amdgcn_sched_barrier(0); }

// Clang 19 moves a WMMA into a branch that alone uses its result, though it needs the operands of every lane.
template <class T>
INLINE void compute_here(T value) {
  if constexpr (sizeof(T) >= 4) asm volatile("" : : "v"(value));
}

INLINE f32 __uint_as_float(u32 bits) { return __builtin_bit_cast(f32, bits); }
INLINE u32 __float_as_uint(f32 value) { return __builtin_bit_cast(u32, value); }

INLINE f32 __shfl_xor_sync(u32, f32 value, int bits) {
  return __uint_as_float(__builtin_amdgcn_ds_bpermute((threadIdx.x % 32 ^ bits) * 4, __float_as_uint(value)));
}

#define EXACT(type, name, operation) \
  INLINE type name(type a, type b) { _Pragma("clang fp contract(off)") return a operation b; }
EXACT(f32, exact_add, +)
EXACT(f32, exact_mul, *)
EXACT(f64, exact_mul, *)
EXACT(f32, exact_div, /)

INLINE f32 from_half(u16 bits) { return __builtin_bit_cast(_Float16, bits); }
INLINE u16 to_half(f32 value) { return __builtin_bit_cast(u16, (_Float16)value); }
INLINE u32 to_halves(f32 low, f32 high) { return to_half(low) | (u32)to_half(high) << 16; }

INLINE f32 quick_exp2(f32 x) { return __builtin_amdgcn_exp2f(x); }
INLINE f32 quick_inverse(f32 x) { return __builtin_amdgcn_rcpf(x); }
INLINE f32 fmaxf(f32 a, f32 b) { return __builtin_fmaxf(a, b); }

// The instruction takes a subnormal for zero.
INLINE f32 rsqrtf(f32 x) {
  const bool is_tiny = x < 0x1p-126f;
  return __builtin_amdgcn_rsqf(is_tiny ? x * 0x1p24f : x) * (is_tiny ? 0x1p12f : 1);
}

template <int Bytes>
INLINE raw<Bytes> fetch(const void* from) {
  return RAW_AT(Bytes, from);
}

// Launches never overlap, and the queue takes their times.
INLINE void wait_for_inputs(u64*) {}

INLINE const f32* in_block(const f32* pointer, int) { return pointer; }

// `sum` and the products of two pairs of halves.
INLINE f32 add_pair_products(u32 a, u32 b, f32 sum) {
  return __builtin_amdgcn_fdot2(__builtin_bit_cast(native<_Float16, 2>, a), __builtin_bit_cast(native<_Float16, 2>, b),
                                sum, false);
}

// Of 16x16 matrices, with the layout that wmma_tile.h describes.
template <int Bytes>
INLINE void wmma(f32 (&sums)[8], raw<Bytes> a, raw<Bytes> b) {
  using Halves = native<_Float16, Bytes / 2>;
  const Halves left = __builtin_bit_cast(Halves, a), right = __builtin_bit_cast(Halves, b);
  native<f32, 8> all = __builtin_bit_cast(native<f32, 8>, sums);
#if RDNA == 4
  all = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(left, right, all);
#else
  all = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(left, right, all);
#endif
  UNROLL for (int i = 0; i < 8; ++i) sums[i] = all[i];
}
