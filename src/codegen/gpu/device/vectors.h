// A thread's vectors, and their loads and stores.

template <class T, int N>
struct vec {
  T element[N];
  INLINE T& operator[](idx i) { return element[i]; }
  INLINE const T& operator[](idx i) const { return element[i]; }
};

// Addresses name a vector's element as `el`. Outside such a loop it is the first.
#define EACH(count) UNROLL_VECTOR for (idx el = 0; el < count; ++el)
constexpr idx el = 0;

INLINE idx least(idx a, idx b) { return a < b ? a : b; }
INLINE idx within(idx a, idx last) { return a < 0 ? 0 : least(a, last); }

INLINE void* pick(idx, void* only) { return only; }
template <class... Rest>
INLINE void* pick(idx which, void* first, Rest... rest) {
  return which == 0 ? first : pick(which - 1, rest...);
}

// What a half cannot hold is stored as NaN. An infinity could pass for a number again, as after a sigmoid. An exponent
// of all ones carries into the sign, and from there sets the top bit of the fraction.
#ifndef MARKS_OVERFLOWS
INLINE u32 mark_overflows(u32 halves) { return halves | (((halves & 0x7c007c00u) + 0x04000400u) & 0x80008000u) >> 6; }
#endif

INLINE f32 load_half(const f16* from, idx at) { return from_half(from[at].bits); }
INLINE void store_half(f16* to, idx at, f32 value) { to[at].bits = (u16)mark_overflows(to_halves(value, 0)); }

template <int N, class T>
INLINE vec<T, N> splat(T value) {
  vec<T, N> result;
  EACH(N) result[el] = value;
  return result;
}

template <int N>
INLINE vec<f32, N> zero_unless(bool wanted, vec<f32, N> value) {
  EACH(N) value[el] = wanted ? value[el] : 0;
  return value;
}

// The pointer only tells the type.
template <int N>
INLINE vec<f32, N> unpack(const f32*, raw<4 * N> bits) {
  vec<f32, N> result;
  EACH(N) result[el] = __uint_as_float(bits.word[el]);
  return result;
}

template <int N>
INLINE vec<f32, N> unpack(const f16*, raw<2 * N> bits) {
  vec<f32, N> result;
  EACH(N) result[el] = from_half((u16)(bits.word[el / 2] >> el % 2 * 16));
  return result;
}

template <int N>
INLINE vec<u8, N> unpack(const u8*, raw<N> bits) {
  vec<u8, N> result;
  EACH(N) result[el] = (u8)(bits.word[el / 4] >> el % 4 * 8);
  return result;
}

// These need an address that is a multiple of the vector's size, or of 16.
template <int N, class T>
INLINE auto load(const T* from) {
  return unpack<N>(from, RAW_AT(sizeof(T) * N, from));
}

template <int N>
INLINE void store(f32* to, vec<f32, N> value) {
  raw<4 * N> bits;
  EACH(N) bits.word[el] = __float_as_uint(value[el]);
  RAW_AT(4 * N, to) = bits;
}

template <int N>
INLINE raw<2 * N> pack(vec<f32, N> value) {
  raw<2 * N> bits;
  if constexpr (N == 1) bits.word[0] = (u16)mark_overflows(to_halves(value[0], 0));
  EACH(N / 2) bits.word[el] = mark_overflows(to_halves(value[2 * el], value[2 * el + 1]));
  return bits;
}

template <int N>
INLINE void store(f16* to, vec<f32, N> value) {
  RAW_AT(2 * N, to) = pack(value);
}

template <int N>
INLINE void store(u8* to, vec<u8, N> value) {
  raw<N> bits = {};
  EACH(N) bits.word[el / 4] |= (u32)value[el] << el % 4 * 8;
  RAW_AT(N, to) = bits;
}
