// For integer sums, whose terms travel in the 32-bit lanes of a `vec`. Three macros are printed before this file:
// ROW_STEPS and LEAST_SQUARES, which are those of ShortSums, and the instructions that there are.
//
// accumulate_shorts() adds to each lane of `sum` the two products of the 16-bit integers in `a` and `b`.
// accumulate_bytes() adds the four of their bytes, which are unsigned in `a` and signed in `b`.

// The low bits are the integer nearest to x * factor + offset.
INLINE uvec nearest(vec x, vec factor, i32 offset) { return (uvec)(x * factor + (0x1.8p23f + offset)); }

// Lane i is the sum of the lanes of x[i], or 0 from `count` on. It overwrites x.
INLINE vec sum_of_each(vec x[LANES], idx count) {
  for (idx i = count; i < LANES; ++i) x[i] = splat(0);
  ADD_ACROSS(x);
  return x[0];
}

// For a row with this sum of squares. It is NaN, and so are the row's results, if that is not finite.
INLINE vec step_of_squares(vec squares) {
  return square_root(squares + LEAST_SQUARES) * (1 / ROW_STEPS) + (squares - squares);
}

#if defined(WORDS_BY_VNNI)

INLINE vec accumulate_shorts(vec sum, vec a, vec b) {
  __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
INLINE vec accumulate_bytes(vec sum, vec a, vec b) {
  __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

#elif defined(WORDS_BY_AVX)

INLINE vec accumulate_shorts(vec sum, vec a, vec b) {
  vec pairs;
  __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(pairs) : "v"(a), "v"(b));
  return sum;
}

#elif defined(WORDS_BY_NEON)

INLINE vec accumulate_shorts(vec sum, vec a, vec b) {
  const vec low = INSTRUCTION("smull %0.4s, %1.4h, %2.4h", "w"(a), "w"(b));
  const vec high = INSTRUCTION("smull2 %0.4s, %1.8h, %2.8h", "w"(a), "w"(b));
  return (vec)((uvec)sum + (uvec)INSTRUCTION("addp %0.4s, %1.4s, %2.4s", "w"(low), "w"(high)));
}

// The low bits are the half nearest to x * factor / 128.
INLINE uvec nearest_half(vec x, vec factor, i32 no_offset) {
  return (uvec)INSTRUCTION("fcvtn %0.4h, %1.4s\n\tuxtl %0.4s, %0.4h", "w"(x * (factor * 0x1p-7f)));
}

// This and the next are volatile, or the compiler would load ahead until the sums no longer fit in registers.
INLINE vec broadcast_halves(const f32* p) {
  vec x;
  __asm__ volatile("ldr %s0, %1\n\tdup %0.4s, %0.s[0]" : "=w"(x) : "m"(*p));
  return x;
}

// These two need Armv8.2. A word of `sum` holds a sum of its own for each of the word's two terms.
INLINE vec accumulate_halves(vec sum, vec a, vec b) {
  __asm__ volatile(".arch armv8.2-a+fp16\n\tfmla %0.8h, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}
// Adds both halves of each word to its float, and clears them.
INLINE void empty_halves(vec* floats, vec* halves, int count) {
  UNROLL for (int i = 0; i < count; i += 2) {
    const int next = least(i + 1, count - 1);
    const vec both =
        INSTRUCTION(".arch armv8.2-a+fp16\n\tfaddp %0.8h, %1.8h, %2.8h", "w"(halves[i]), "w"(halves[next]));
    floats[i] += INSTRUCTION("fcvtl %0.4s, %1.4h", "w"(both));
    if (next > i) floats[next] += INSTRUCTION("fcvtl2 %0.4s, %1.8h", "w"(both));
    halves[i] = halves[next] = splat(0);
  }
}

#else

// The `bits` bits from bit `first` on, with their sign.
INLINE uvec signed_field(vec x, int first, int bits) {
  return (uvec)((ivec)((uvec)x << (32 - first - bits)) >> (32 - bits));
}
INLINE vec accumulate_shorts(vec sum, vec a, vec b) {
  uvec total = (uvec)sum;
  UNROLL for (int bit = 0; bit < 32; bit += 16) total += signed_field(a, bit, 16) * signed_field(b, bit, 16);
  return (vec)total;
}
INLINE vec accumulate_bytes(vec sum, vec a, vec b) {
  uvec total = (uvec)sum;
  UNROLL for (int bit = 0; bit < 32; bit += 8) total += ((uvec)a >> bit & 0xff) * signed_field(b, bit, 8);
  return (vec)total;
}

// Arm's halves, for tests on other processors. An overflow gives NaN here.
INLINE vec half_field(vec x, int first) {
  const uvec bits = (uvec)x >> first;
  const ivec size = (ivec)((vec)((bits & 0x7fff) << 13) * 0x1p112f) | ((bits & 0x7c00) == 0x7c00);
  return with_sign_of((vec)size, (vec)(bits << 16));
}
INLINE uvec half_bits(vec x) {
  const uvec bits = (uvec)(magnitude(x) * 0x1p-112f), rounded = (bits + 0xfff + (bits >> 13 & 1)) >> 13;
  return ((rounded | (uvec)(rounded >= 0x7c00)) & 0x7fff) | ((uvec)x >> 16 & 0x8000);
}
INLINE uvec nearest_half(vec x, vec factor, i32 no_offset) { return half_bits(x * (factor * 0x1p-7f)); }
#define broadcast_halves broadcast
INLINE vec accumulate_halves(vec sum, vec a, vec b) {
  return (vec)(half_bits(half_field(sum, 0) + half_field(a, 0) * half_field(b, 0)) |
               half_bits(half_field(sum, 16) + half_field(a, 16) * half_field(b, 16)) << 16);
}
INLINE void empty_halves(vec* floats, vec* halves, int count) {
  for (int i = 0; i < count; ++i) {
    floats[i] += half_field((vec)half_bits(half_field(halves[i], 0) + half_field(halves[i], 16)), 0);
    halves[i] = splat(0);
  }
}

#endif
