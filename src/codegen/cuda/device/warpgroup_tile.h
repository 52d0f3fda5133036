// Four warps' share of a matrix product, by Hopper's wgmma. In the PTX for later GPUs, it computes the same with mma.

// Operands are in slabs of 64 terms, in which the line's number permutes its eight pieces of 16 bytes.
INLINE idx swizzled(idx offset) { return offset ^ (offset >> 3 & 56); }

#ifdef HAS_WGMMA
// The address, 1024 bytes for every eight lines, and the 128-byte swizzle.
INLINE u64 descriptor(const f16* first) {
  return shared_address(first) >> 4 & 0x3fff | 1 << 16 | 64ull << 32 | 1ull << 62;
}
#endif

// Four warps have 64 rows, 16 each. start() adds a chunk's terms in the background. finish() awaits all but the
// latest `Unfinished` chunks, and wait() all of them. With `Sharers` above 0, the last of that many warpgroups which
// have the same rows and terms also finds their Moments, as a HalfTile does.
template <int Columns, int Sharers = 0>
struct WarpgroupTile : Sums<16, Columns> {
  Moments moments;

  static INLINE bool finds_moments() { return Sharers == 1 || (Sharers == 2 && threadIdx.x >= 128); }

  template <int Lines>
  static INLINE void load_rows(u32 (&a)[4], const f16* left, int term) {
    const int lane = threadIdx.x % 32, row = threadIdx.x / 32 % 4 * 16 + lane % 16;
    load_matrices(a[0], a[1], a[2], a[3], left + swizzled((term / 64 * Lines + row) * 64 + term % 64 + lane / 16 * 8));
  }

  template <int Terms, int LeftLines, int RightLines>
  INLINE void start(const f16* left, const f16* right) {
#ifdef HAS_WGMMA
    const u64 a = descriptor(left), b = descriptor(right);
    pin_sums();
    begin_wgmmas();
    UNROLL for (int k = 0; k < Terms; k += 16) {
      wgmma(this->sums[0], a + (k / 64 * 64 * LeftLines + k % 64) / 8, b + (k / 64 * 64 * RightLines + k % 64) / 8);
    }
    end_wgmmas();
#else
    const int lane = threadIdx.x % 32;
    for (int k = 0; k < Terms; k += 16) {
      u32 a[4], b0, b1;
      load_rows<LeftLines>(a, left, k);
      UNROLL for (int j = 0; j < Columns / 8; ++j) {
        load_matrices(b0, b1,
                      right + swizzled((k / 64 * RightLines + 8 * j + lane % 8) * 64 + k % 64 + lane / 8 % 2 * 8));
        mma(this->sums[0][j], a[0], a[1], a[2], a[3], b0, b1);
      }
    }
#endif
  }

  template <int Terms, int LeftLines, int Unfinished>
  INLINE void finish(const f16* left) {
    if (finds_moments()) {
      UNROLL for (int k = 0; k < Terms; k += 16) {
        u32 a[4];
        load_rows<LeftLines>(a, left, k);
        moments.add(a[0], a[1], a[2], a[3]);
      }
    }
#ifdef HAS_WGMMA
    wait_for_wgmmas<Unfinished>();
    pin_sums();
#endif
  }

  INLINE void wait() {
#ifdef HAS_WGMMA
    wait_for_wgmmas<0>();
    pin_sums();
#endif
  }

  template <int Pitch>
  INLINE void write(f32* to) const {
    Sums<16, Columns>::template write<Pitch>(to);
    if (finds_moments()) moments.write<Pitch>(to + Columns, 16);
  }

#ifdef HAS_WGMMA
  INLINE void pin_sums() { UNROLL for (int i = 0; i < Columns / 2; ++i) pin(this->sums[0][i / 4][i % 4]); }
#endif
};
