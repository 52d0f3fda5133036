// The instructions of cuda/device/wgmma_instructions.h, with the descriptors of NVIDIA's PTX manual. A wgmma reads its
// operands and adds to its sums only when its warp waits for it. Each warp has 16 rows, whose sums it holds as for mma.

#define HAS_WGMMA

namespace simulator {

// Calls put(term, value) for the 16 terms of a line. Bits 7 to 9 of an address flip its bits 4 to 6.
template <class Put>
void read_line(u64 descriptor, u32 line, Put put) {
  constexpr u64 kSwizzleOf128Bytes = 1;
  if (descriptor >> 62 != kSwizzleOf128Bytes || descriptor >> 49 & 7) fault("only the 128-byte swizzle is simulated");
  const u32 start = (descriptor & 0x3fff) << 4, stride = (descriptor >> 32 & 0x3fff) << 4;
  for (u32 first = 0; first < 16; first += 8) {
    const u32 address = start + line / 8 * stride + line % 8 * 128 + 2 * first;
    const f16* const terms = (const f16*)(shared + (address ^ (address >> 7 & 7) << 4));
    check_in_shared(terms, 16, 16);
    for (u32 i = 0; i < 8; ++i) put(first + i, from_half(terms[i].bits));
  }
}

template <u32 Pending>
void finish_wgmmas(void* const* operands) {
  Thread* const* lanes = (Thread* const*)operands;
  Product product;
  while (const auto* wgmma = take_due(lanes[0]->products, Pending)) {
    f32* sums[kLanes] = {(f32*)wgmma->to};
    for (u32 lane = 1; lane < kLanes; ++lane) {
      const auto* own = take_due(lanes[lane]->products, Pending);
      if (!own || own->from[0] != wgmma->from[0] || own->from[1] != wgmma->from[1])
        fault("a warp's lanes started different wgmmas");
      sums[lane] = (f32*)own->to;
    }
    for (u32 row = 0; row < 16; ++row) {
      read_line(wgmma->from[0], threadIdx.x / kLanes % 4 * 16 + row,
                [&](u32 term, f32 x) { product.left[row][term] = x; });
    }
    for (u32 first = 0; first < wgmma->size; first += 8) {
      for (u32 i = 0; i < 8; ++i)
        read_line(wgmma->from[1], first + i, [&](u32 term, f32 x) { product.right[term][i] = x; });
      product.multiply();
      for (u32 lane = 0; lane < kLanes; ++lane) add_share(product, lane, sums[lane] + first / 2);
    }
  }
}

}  // namespace simulator

inline u32 shared_address(const void* pointer) { return (const u8*)pointer - shared; }

inline void begin_wgmmas() { simulator::running->products.is_fenced = true; }
inline void end_wgmmas() { ++simulator::running->products.groups; }
inline void pin(f32&) {}

template <int Across>
void wgmma(f32 (&c)[Across][4], u64 left, u64 right) {
  simulator::Thread& self = *simulator::running;
  if (!self.products.is_fenced || !self.copies.is_fenced) simulator::fault("a wgmma lacks a fence before it");
  simulator::start(self.products, c, left, right, 8 * Across);
}

template <int Pending>
void wait_for_wgmmas() {
  simulator::in_wave(simulator::finish_wgmmas<Pending>, simulator::running);
  simulator::running->products.is_fenced = false;
}
