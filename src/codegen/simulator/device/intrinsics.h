// The simulator's side of gpu/device/primitives.h, apart from the copies.

#define __global__
#define __launch_bounds__(threads, blocks)
#define __cluster_dims__(x, y, z)
#define INLINE inline
#define UNROLL  // it would take longer to build than it saves
#define UNROLL_VECTOR _Pragma("GCC unroll 8")
#define threadIdx (simulator::running->number)
#define blockIdx (simulator::running->block->number)
#define shared (simulator::running->block->memory)
#define __builtin_assume(condition) ((condition) ? (void)0 : simulator::fault("it wrongly assumes that " #condition))

inline f32 __uint_as_float(u32 bits) { return __builtin_bit_cast(f32, bits); }
inline u32 __float_as_uint(f32 value) { return __builtin_bit_cast(u32, value); }

// The compiler is told to fuse nothing.
inline f32 exact_add(f32 a, f32 b) { return a + b; }
inline f32 exact_mul(f32 a, f32 b) { return a * b; }
inline f64 exact_mul(f64 a, f64 b) { return a * b; }
inline f32 exact_div(f32 a, f32 b) { return a / b; }

inline f32 quick_exp2(f32 x) { return __builtin_exp2f(x); }
inline f32 quick_inverse(f32 x) { return 1 / x; }
inline f32 rsqrtf(f32 x) { return 1 / __builtin_sqrtf(x); }
inline f32 fmaxf(f32 a, f32 b) { return __builtin_fmaxf(a, b); }

namespace simulator {

// Not every compiler has a type for halves, and a table is faster than their library's conversion.
inline const struct Halves {
  f32 value[1 << 16];

  Halves() {
    for (u32 bits = 0; bits < 0x8000; ++bits) {
      value[bits] =
          bits < 0x400 ? bits * 0x1p-24f : __uint_as_float((bits << 13) + (bits < 0x7c00 ? 112 << 23 : 224 << 23));
      value[bits | 0x8000] = -value[bits];
    }
  }
} kHalves;

struct Shuffle {
  f32 given;
  u32 from;
  f32 taken;
};

inline void shuffle(void* const* operands) {
  Shuffle* const* lanes = (Shuffle* const*)operands;
  for (u32 lane = 0; lane < kLanes; ++lane) lanes[lane]->taken = lanes[lanes[lane]->from]->given;
}

}  // namespace simulator

inline f32 from_half(u16 bits) { return simulator::kHalves.value[bits]; }

// To nearest, and ties to even. Adding 0.5 rounds a small value to a multiple of 2^-24.
__attribute__((noinline)) inline u16 to_half(f32 value) {
  const u32 sign = __float_as_uint(value) >> 16 & 0x8000, size = __float_as_uint(value) & 0x7fffffff;
  if (value != value) return 0x7fff;
  if (size >= __float_as_uint(65520.0f)) return sign | 0x7c00;
  if (size < __float_as_uint(0x1p-14f)) return sign | __float_as_uint(__uint_as_float(size) + 0.5f) & 0x7ff;
  return sign | (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
}

inline u32 to_halves(f32 low, f32 high) { return to_half(low) | (u32)to_half(high) << 16; }

template <int Bytes>
__attribute__((always_inline)) inline raw<Bytes>& raw_at(const void* address) {
  if ((u64)address % alignof(raw<Bytes>) != 0) simulator::fault("an address is misaligned");
  return *(raw<Bytes>*)address;
}
#define RAW_AT(bytes, address) raw_at<bytes>(address)

template <int Bytes>
inline raw<Bytes> fetch(const void* from) {
  return raw_at<Bytes>(from);
}

inline void keep_order() {}
template <class T>
inline void compute_here(T) {}

// Launches never overlap here.
inline void wait_for_inputs(u64*) {}

inline void __syncthreads() {
  simulator::Block& block = *simulator::running->block;
  simulator::wait_for(block.meeting, block.meeting.arrive(block.members));
}

inline void __syncwarp() {
  simulator::in_wave([](void* const*) {}, nullptr);
}

inline f32 __shfl_xor_sync(u32, f32 value, int bits) {
  simulator::Shuffle own{value, (threadIdx.x ^ bits) % simulator::kLanes};
  simulator::in_wave(simulator::shuffle, &own);
  return own.taken;
}

inline void arrive_in_cluster() {
  simulator::Task& task = *simulator::running->task;
  simulator::running->turn_in_cluster = task.meeting.arrive(task.launch.cluster * task.launch.threads);
}

inline void arrive_in_cluster_unordered() { arrive_in_cluster(); }
inline void wait_for_cluster() {
  simulator::wait_for(simulator::running->task->meeting, simulator::running->turn_in_cluster);
}

inline const f32* in_block(const f32* pointer, int rank) {
  const simulator::Task& task = *simulator::running->task;
  if ((u32)rank >= task.launch.cluster) simulator::fault("its cluster has no block of that rank");
  return (const f32*)(task.blocks[rank].memory + ((const u8*)pointer - shared));
}
