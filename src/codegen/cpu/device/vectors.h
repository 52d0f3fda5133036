// Vectors of LANES floats. Four more macros are printed with LANES: LANE_NUMBERS, which is {0, 1, ...};
// FOLD_LANES(x, combine), which leaves `combine` of all lanes in each; TRANSPOSE(x) of LANES vectors; and
// ADD_ACROSS(x), which leaves the sum of each of those vectors in a lane of the first.
//
// The files of each instruction set must define:
//  - widen(): F16 to F32, and load_u8() and load_i8(): bytes to I32.
//  - store_as_u8() and store_as_u16() of each lane's low bits.
//  - round_to_even() of floats.
//  - broadcast(), plus(), accumulate() and accumulate_from(), for register tiles. Where they are volatile, the compiler
//    keeps the tile's order.
//  - lower(a, b) and higher(a, b). They give b if b is NaN, and anything if only a is.
//  - at_least(x, low): the higher of the two, and `low` if x is NaN.
//  - FLOAT_PLACE: the assembly constraint of floats and vectors.
//  - claim(): prefetches for writing.
//  - square_root(), and store_first() of a constant number of lanes.
// The warp's fast path, which only x86 has, also needs:
//  - pick(): for each lane, the four-byte word of a vector in memory that its index names, modulo LANES.
//  - is_zero() of all lanes.
// Only x86 stores values as halves, by store_halves() and what follows it in avx.h.
// AVX-512 has permute(), which is pick() from a register.

typedef f32 vec __attribute__((vector_size(4 * LANES)));
typedef i32 ivec __attribute__((vector_size(4 * LANES)));
typedef u32 uvec __attribute__((vector_size(4 * LANES)));
typedef f32 unaligned_vec __attribute__((vector_size(4 * LANES), aligned(1)));
typedef u16 unaligned_halves __attribute__((vector_size(2 * LANES), aligned(1)));
typedef u8 unaligned_bytes __attribute__((vector_size(LANES), aligned(1)));
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

// Replaces each two vectors `a` and `b` of an array whose numbers differ in `bit`.
#define EACH_PAIR(x, bit, new_a, new_b)    \
  UNROLL for (int i = 0; i < LANES; ++i) { \
    if (i & bit) continue;                 \
    const vec a = x[i], b = x[i + bit];    \
    x[i] = new_a, x[i + bit] = new_b;      \
  }

// Replaces the first of each such two, among those that earlier rounds have left.
#define JOIN_PAIRS(x, bit, joined)                  \
  UNROLL for (int i = 0; i < LANES; i += 2 * bit) { \
    const vec a = x[i], b = x[i + bit];             \
    x[i] = joined;                                  \
  }

INLINE vec splat(f32 x) { return x - (vec){0}; }
INLINE vec load(const f32* p) { return *(const unaligned_vec*)p; }
INLINE void store(f32* p, vec x) { *(unaligned_vec*)p = x; }
INLINE vec to_float(ivec x) { return __builtin_convertvector(x, vec); }
INLINE ivec to_integers(vec x) { return __builtin_convertvector(x, ivec); }
INLINE ivec splat_integer(i32 x) { return x - (ivec){0}; }
INLINE ivec load_integers(const i32* p) { return (ivec)load((const f32*)p); }
INLINE vec choose(ivec mask, vec a, vec b) { return (vec)((mask & (ivec)a) | (~mask & (ivec)b)); }
INLINE ivec first_lanes(idx count) { return LANE_NUMBERS < (i32)count; }
INLINE vec magnitude(vec x) { return (vec)((ivec)x & 0x7fffffff); }
INLINE vec with_sign_of(vec size, vec x) { return (vec)((ivec)size | ((ivec)x & ~0x7fffffff)); }
