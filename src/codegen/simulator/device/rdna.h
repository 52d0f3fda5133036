// What amd/device/intrinsics.h has beyond the primitives. RDNA is defined as 3 or 4 before it.

namespace simulator {

struct RdnaWmma {
  f32* sums;
  const f16 *a, *b;
};

// AMD's manuals give the layout: a lane has a row of `a` and a column of `b`, and eight sums of that column.
inline void rdna_wmma(void* const* operands) {
  RdnaWmma* const* lanes = (RdnaWmma* const*)operands;
  for (int lane = 0; lane < 16 && RDNA == 3; ++lane) {
    const RdnaWmma &low = *lanes[lane], &high = *lanes[lane + 16];
    if (__builtin_memcmp(low.a, high.a, 32) != 0 || __builtin_memcmp(low.b, high.b, 32) != 0)
      fault("the two halves of a wave gave a WMMA different operands");
  }
  constexpr int kHeld = RDNA == 4 ? 8 : 16;
  Product product;
  for (int first = 0; first < 16; first += 8) {
    for (int term = 0; term < 16; ++term) {
      RdnaWmma* const* holders = lanes + term / kHeld * 16;
      for (int row = 0; row < 16 && first == 0; ++row)
        product.left[row][term] = from_half(holders[row]->a[term % kHeld].bits);
      for (int i = 0; i < 8; ++i) product.right[term][i] = from_half(holders[first + i]->b[term % kHeld].bits);
    }
    product.multiply();
    for (int row = 0; row < 16; ++row) {
      const int half = RDNA == 4 ? row / 8 : row % 2, place = RDNA == 4 ? row % 8 : row / 2;
      for (int i = 0; i < 8; ++i) lanes[16 * half + first + i]->sums[place] += product.sums[row][i];
    }
  }
}

}  // namespace simulator

template <int Bytes>
inline void wmma(f32 (&sums)[8], raw<Bytes> a, raw<Bytes> b) {
  static_assert(Bytes == (RDNA == 4 ? 16 : 32));
  simulator::RdnaWmma own{sums, (const f16*)&a, (const f16*)&b};
  simulator::in_wave(simulator::rdna_wmma, &own);
}

inline f32 add_pair_products(u32 a, u32 b, f32 sum) {
  return sum + from_half(a) * from_half(b) + from_half(a >> 16) * from_half(b >> 16);
}
