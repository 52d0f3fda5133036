// What a GPU, or the simulator, must define for the templates and the other files of this folder. It comes after the
// target's definitions, so that the compiler compares the two.
//
// Kernels are C++17 with CUDA's names for the things that every GPU has:
//  - __global__ and __launch_bounds__(threads, blocks) on a kernel, and INLINE on a function;
//  - UNROLL before a loop, and UNROLL_VECTOR before one over a vector's elements;
//  - threadIdx.x, blockIdx.x, and `shared`, the bytes of the block's shared memory;
//  - __syncthreads(), __syncwarp(), and __shfl_xor_sync(~0u, f32, lane bits), in waves of 32 threads;
//  - RAW_AT(bytes, address), the memory there for one wide access, at a multiple of `bytes` or of 16;
//  - __float_as_uint(), __uint_as_float(), __builtin_assume(), INFINITY, NAN, rsqrtf() and C's maths functions.
// Where launches overlap, it also defines all that cuda/device/overlap.h does.
// A target's matrix unit is behind a HalfTile, which float_tile.h describes.

// Each is rounded to nearest on its own, and never fused with another.
INLINE f32 exact_add(f32 a, f32 b);
INLINE f32 exact_mul(f32 a, f32 b);
INLINE f64 exact_mul(f64 a, f64 b);
INLINE f32 exact_div(f32 a, f32 b);

INLINE f32 from_half(u16 bits);
INLINE u32 to_halves(f32 low, f32 high);

// Within 2 ulp, and may be zero for a subnormal.
INLINE f32 quick_exp2(f32 x);
INLINE f32 quick_inverse(f32 x);

// A load from global memory that stays where it is written, however much later it is used.
template <int Bytes>
INLINE raw<Bytes> fetch(const void* from);

// A hint to move no instruction across this, for a compiler that would load too far ahead, or too late.
INLINE void keep_order();

// A hint to have the value by now, and not to compute it where it is used.
template <class T>
INLINE void compute_here(T value);

// A kernel may read only weights until it has called this. If there is a stamp, it gets the time.
INLINE void wait_for_inputs(u64* stamp);

// From global to shared memory, or zeros if it is not wanted. The bytes arrive at any time until their group has been
// waited for. A GPU without such copies takes these three from plain_copies.h.
template <int Bytes>
INLINE void start_copy(void* to, const void* from, bool wanted);
INLINE void end_copy_group();

// A barrier, after all of the block's groups but the latest `Pending` have arrived. `ForWarpgroups`, which is false
// unless given, also shows them to a matrix unit that reads shared memory by itself.
template <int Pending, bool ForWarpgroups>
INLINE void wait_for_copies();

// The same place in the shared memory of the cluster's block `rank`. A GPU without clusters gives `pointer`, and one
// with them also defines arrive_in_cluster(), arrive_in_cluster_unordered() and wait_for_cluster().
INLINE const f32* in_block(const f32* pointer, int rank);
