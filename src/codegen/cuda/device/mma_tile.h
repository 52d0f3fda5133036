// The HalfTile of sm_80 and later. mma holds its sums as a FloatTile does.

// For each of 16 rows, the sum of its terms and that of their squares.
struct Moments {
  f32 held[2][4] = {};

  // Eight rows and a row of ones, times those rows: the squares are on the diagonal, and the sums below it.
  INLINE void add(u32 a0, u32 a1, u32 a2, u32 a3) {
    constexpr u32 kOnes = 0x3c003c00;
    mma(held[0], a0, kOnes, a2, kOnes, a0, a2);
    mma(held[1], a1, kOnes, a3, kOnes, a1, a3);
  }

  template <int Pitch>
  INLINE void write(f32* to, int rows) const {
    const int lane = threadIdx.x % 32;
    UNROLL for (int i = 0; i < 2; ++i) {
      const int row = 8 * i + lane / 4;
      const vec<f32, 2> pair = {{row % 2 ? held[i][3] : held[i][2], row % 2 ? held[i][1] : held[i][0]}};
      if (lane % 4 == lane / 8 && row < rows) store(to + row * Pitch, pair);
    }
  }
};

// With `Sharers` above 0 it also finds each row's Moments, and that many warps which have the same rows divide this
// work. write() puts them after the last warp's columns.
template <int Rows, int Columns, int Sharers = 0>
struct HalfTile : Sums<Rows, Columns> {
  using Base = Sums<Rows, Columns>;
  static constexpr int kSharers = Sharers > 0 ? Sharers : 1;
  Moments moments[(Base::kDown + kSharers - 1) / kSharers];

  static INLINE int sharer() { return threadIdx.x / 32 % kSharers; }

  // `ByTerm` says that the right operand has a line of columns for each term instead. Columns is then a multiple of 16.
  template <int LeftPitch, int RightPitch, bool ByTerm = false>
  INLINE void step(const f16* left, const f16* right) {
    const int lane = threadIdx.x % 32;
    u32 b[Base::kAcross][2];
    UNROLL for (int j = 0; j < Base::kAcross; j += 2) {
      const f16* const line = right + (8 * j + lane % 8) * RightPitch + lane / 8 % 2 * 8;
      if constexpr (ByTerm) {
        load_transposed(b[j][0], b[j][1], b[j + 1][0], b[j + 1][1],
                        right + lane % 16 * RightPitch + 8 * j + lane / 16 * 8);
      } else if (j + 1 < Base::kAcross) {
        load_matrices(b[j][0], b[j][1], b[j + 1][0], b[j + 1][1], line + lane / 16 * 8 * RightPitch);
      } else {
        load_matrices(b[j][0], b[j][1], line);
      }
    }
    UNROLL for (int i = 0; i < Base::kDown; ++i) {
      u32 a0, a1, a2, a3;
      load_matrices(a0, a1, a2, a3, left + least(16 * i + lane % 16, Rows - 1) * LeftPitch + lane / 16 * 8);
      UNROLL for (int j = 0; j < Base::kAcross; ++j) mma(this->sums[i][j], a0, a1, a2, a3, b[j][0], b[j][1]);
      if (Sharers > 0 && i % kSharers == sharer()) moments[i / kSharers].add(a0, a1, a2, a3);
    }
  }

  // Adds 32 terms of rows that are in registers, a vector for every eight rows. A thread holds the eight terms from
  // lane % 4 * 8 on. That is not mma's own order of terms, but the right operand is read in the same one.
  template <int RightPitch>
  INLINE void step_held(const raw<16> (&rows)[(Rows + 7) / 8], const f16* right) {
    const int lane = threadIdx.x % 32;
    raw<16> b[Base::kAcross];
    UNROLL for (int j = 0; j < Base::kAcross; ++j) b[j] =
        RAW_AT(16, right + (8 * j + lane / 4) * RightPitch + lane % 4 * 8);
    UNROLL for (int k = 0; k < 4; k += 2) {
      UNROLL for (int i = 0; i < Base::kDown; ++i) {
        const u32 *const upper = rows[2 * i].word + k, *const lower = rows[Rows > 8 ? 2 * i + 1 : 0].word + k;
        UNROLL for (int j = 0; j < Base::kAcross; ++j) {
          mma(this->sums[i][j], upper[0], lower[0], upper[1], lower[1], b[j].word[k], b[j].word[k + 1]);
        }
        if (Sharers > 0 && i % kSharers == sharer()) moments[i / kSharers].add(upper[0], lower[0], upper[1], lower[1]);
      }
    }
  }

  template <int Pitch>
  INLINE void write(f32* to) const {
    Base::template write<Pitch>(to);
    UNROLL for (int i = 0; i < Base::kDown; ++i) {
      if (Sharers == 0 || i % kSharers != sharer()) continue;
      moments[i / kSharers].template write<Pitch>(to + 16 * i * Pitch + (Sharers - sharer()) * Columns, Rows - 16 * i);
    }
  }
};
