#include "codegen/cuda/prelude.h"

namespace modelc::codegen::cuda {

std::string_view vectors_source() {
  return R"cuda(
// ---- Vectors

template <class T, int N> struct vec {
  T element[N];
  INLINE T& operator[](idx i) { return element[i]; }
  INLINE const T& operator[](idx i) const { return element[i]; }
};

// Addresses name a vector's element as `el`. Outside such a loop it is the first.
#define EACH(count) UNROLL for (idx el = 0; el < count; ++el)
constexpr idx el = 0;

INLINE idx least(idx a, idx b) { return a < b ? a : b; }
INLINE idx within(idx a, idx last) { return a < 0 ? 0 : least(a, last); }

INLINE void* pick(idx, void* only) { return only; }
template <class... Rest> INLINE void* pick(idx which, void* first, Rest... rest) {
  return which == 0 ? first : pick(which - 1, rest...);
}

INLINE f32 load_half(const f16* from, idx at) { return from_half(from[at].bits); }
INLINE void store_half(f16* to, idx at, f32 value) { to[at].bits = to_half(value); }

template <int N, class T> INLINE vec<T, N> splat(T value) {
  vec<T, N> result;
  EACH(N) result[el] = value;
  return result;
}

template <int N> INLINE vec<f32, N> zero_unless(bool wanted, vec<f32, N> value) {
  EACH(N) value[el] = wanted ? value[el] : 0;
  return value;
}

// The pointer only tells the type.
template <int N> INLINE vec<f32, N> unpack(const f32*, raw<4 * N> bits) {
  vec<f32, N> result;
  EACH(N) result[el] = __uint_as_float(bits.word[el]);
  return result;
}

template <int N> INLINE vec<f32, N> unpack(const f16*, raw<2 * N> bits) {
  vec<f32, N> result;
  EACH(N) result[el] = from_half((u16)(bits.word[el / 2] >> el % 2 * 16));
  return result;
}

template <int N> INLINE vec<u8, N> unpack(const u8*, raw<N> bits) {
  vec<u8, N> result;
  EACH(N) result[el] = (u8)(bits.word[el / 4] >> el % 4 * 8);
  return result;
}

// These need an address that is a multiple of the vector's size, or of 16.
template <int N, class T> INLINE auto load(const T* from) { return unpack<N>(from, *(const raw<sizeof(T) * N>*)from); }

template <int N> INLINE void store(f32* to, vec<f32, N> value) {
  raw<4 * N> bits;
  EACH(N) bits.word[el] = __float_as_uint(value[el]);
  *(raw<4 * N>*)to = bits;
}

template <int N> INLINE void store(f16* to, vec<f32, N> value) {
  raw<2 * N> bits;
  if constexpr (N == 1) bits.word[0] = to_half(value[0]);
  EACH(N / 2) bits.word[el] = to_halves(value[2 * el], value[2 * el + 1]);
  *(raw<2 * N>*)to = bits;
}

template <int N> INLINE void store(u8* to, vec<u8, N> value) {
  raw<N> bits = {};
  EACH(N) bits.word[el / 4] |= (u32)value[el] << el % 4 * 8;
  *(raw<N>*)to = bits;
}

// ---- Activations

constexpr f32 kLog2E = 1.4426950408889634f;

INLINE f32 sigmoid(f32 x) { return quick_inverse(1 + quick_exp2(-kLog2E * x)); }

INLINE f32 gelu_tanh(f32 x) {
  return x * quick_inverse(1 + quick_exp2(x * (-1.5957691216057308f * kLog2E - 0.07135481627260025f * kLog2E * x * x)));
}

// Abramowitz and Stegun 7.1.26, whose erf is within 1.5e-7.
INLINE f32 gelu_erf(f32 x) {
  const f32 t = quick_inverse(1 + 0.23164189f * fabsf(x));
  const f32 series = t * (0.127414796f + t * (-0.142248368f + t * (0.7107068705f + t * (-0.7265760135f + t * 0.5307027145f))));
  const f32 tail = series * quick_exp2(-0.5f * kLog2E * x * x);
  return x * (x < 0 ? tail : 1 - tail);
}

// ---- Across threads

// Combines the values of `Count` threads that lie `Stride` apart, for each of them. Both are powers of two. If those
// span several warps, the whole block must call it, and it uses the first 1024 * N bytes of shared memory.
template <int Stride, int Count, int N, class Combine> INLINE vec<f32, N> across(vec<f32, N> x, Combine combine) {
  constexpr int kSpan = Stride * Count, kStep = Stride > 32 ? Stride : 32;
  UNROLL for (int other = Stride; other < kSpan && other < 32; other *= 2) {
    EACH(N) x[el] = combine(x[el], __shfl_xor_sync(~0u, x[el], other));
  }
  if constexpr (kSpan > kStep) {
    __syncthreads();
    store((f32*)shared + threadIdx.x * N, x);
    __syncthreads();
    const f32* const first = (f32*)shared + (threadIdx.x / kSpan * kSpan + threadIdx.x % kStep) * N;
    x = load<N>(first);
    UNROLL for (int other = kStep; other < kSpan; other += kStep) {
      const vec<f32, N> y = load<N>(first + other * N);
      EACH(N) x[el] = combine(x[el], y[el]);
    }
  }
  return x;
}

// A row of `Length` values, dealt in vectors to `Threads` neighbouring threads.
template <int Length, int Threads, int N> struct Row {
  static constexpr int kParts = (Length + Threads * N - 1) / (Threads * N);
  vec<f32, N> part[kParts];

  template <class Map> INLINE void apply(Map map) {
    UNROLL for (int i = 0; i < kParts; ++i) EACH(N) part[i][el] = map(part[i][el]);
  }

  template <class Map, class Combine> INLINE f32 fold(f32 total, Map map, Combine combine) const {
    UNROLL for (int i = 0; i < kParts; ++i) {
      if ((i * Threads + threadIdx.x % Threads) * N < Length) EACH(N) total = combine(total, map(part[i][el]));
    }
    return across<1, Threads>(splat<1>(total), combine)[0];
  }

  template <class Map> INLINE f32 sum(Map map) const { return fold(0, map, [](f32 a, f32 b) { return a + b; }); }

  INLINE void layer_norm(f32 epsilon) {
    const f32 mean = sum([](f32 x) { return x; }) / Length;
    apply([=](f32 x) { return x - mean; });
    const f32 scale = rsqrtf(sum([](f32 x) { return x * x; }) * (1.0f / Length) + epsilon);
    apply([=](f32 x) { return x * scale; });
  }

  INLINE void softmax() {
    const f32 largest = fold(-INFINITY, [](f32 x) { return x; }, [](f32 a, f32 b) { return fmaxf(a, b); });
    apply([=](f32 x) { return quick_exp2(kLog2E * (x - largest)); });
    const f32 scale = quick_inverse(sum([](f32 x) { return x; }));
    apply([=](f32 x) { return x * scale; });
  }
};
)cuda";
}

}  // namespace modelc::codegen::cuda
