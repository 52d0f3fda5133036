// A warp's share of attention for 16 queries, in registers: mma's sums lie just as it wants its next left operand.
//
// Weights are relative to the highest score so far, and what has been summed is scaled down when that rises. A thread
// has the rows lane / 4 and 8 more.
template <int Columns>
struct RunningSoftmax : Sums<16, Columns> {
  f32 top[2] = {-INFINITY, -INFINITY};
  f32 total[2] = {};  // of this thread's weights

  // While every key is masked, weights are zero and not NaN.
  static INLINE f32 weight(f32 score, f32 highest) {
    return quick_exp2(kLog2E * (score - (highest == -INFINITY ? 0 : highest)));
  }

  INLINE void scale_row(int i, f32 factor) {
    UNROLL for (int j = 0; j < Columns / 8; ++j) EACH(2) this->sums[0][j][2 * i + el] *= factor;
  }

  // `values` has a line for each of these keys.
  template <int Pitch, int Keys>
  INLINE void add(Sums<16, Keys> scores, const f16* values) {
    auto& s = scores.sums[0];
    UNROLL for (int i = 0; i < 2; ++i) {
      f32 highest = top[i];
      UNROLL for (int j = 0; j < Keys / 8; ++j) highest = fmaxf(highest, fmaxf(s[j][2 * i], s[j][2 * i + 1]));
      highest = across<1, 4>(splat<1>(highest), [](f32 a, f32 b) { return fmaxf(a, b); })[0];
      const f32 fall = weight(top[i], highest);
      top[i] = highest;
      total[i] *= fall;
      scale_row(i, fall);
      UNROLL for (int j = 0; j < Keys / 8; ++j) EACH(2) total[i] += s[j][2 * i + el] =
          weight(s[j][2 * i + el], highest);
    }
    const int lane = threadIdx.x % 32;
    UNROLL for (int k = 0; k < Keys / 8; k += 2) {
      u32 a[4], b[4];
      UNROLL for (int i = 0; i < 4; ++i) a[i] = to_halves(s[k + i / 2][i % 2 * 2], s[k + i / 2][i % 2 * 2 + 1]);
      UNROLL for (int j = 0; j < Columns / 8; j += 2) {
        load_transposed(b[0], b[1], b[2], b[3], values + (8 * k + lane % 16) * Pitch + 8 * j + lane / 16 * 8);
        mma(this->sums[0][j], a[0], a[1], a[2], a[3], b[0], b[1]);
        mma(this->sums[0][j + 1], a[0], a[1], a[2], a[3], b[2], b[3]);
      }
    }
  }

  // Divides by the weights of all `Slices` warps that have these rows, so that their sums add up to the result. They
  // meet in `tallies`, two floats for each row and slice, across a barrier of the whole block.
  template <int Slices>
  INLINE void normalize(f32* tallies, int slice) {
    const int lane = threadIdx.x % 32;
    const auto tally = [&](int i, int of) { return tallies + ((8 * i + lane / 4) * Slices + of) * 2; };
    UNROLL for (int i = 0; i < 2; ++i) {
      const f32 own = across<1, 4>(splat<1>(total[i]), [](f32 a, f32 b) { return a + b; })[0];
      if (lane % 4 == 0) store(tally(i, slice), vec<f32, 2>{{top[i], own}});
    }
    __syncthreads();
    UNROLL for (int i = 0; i < 2; ++i) {
      f32 highest = -INFINITY, all = 0;
      UNROLL for (int of = 0; of < Slices; ++of) highest = fmaxf(highest, tally(i, of)[0]);
      UNROLL for (int of = 0; of < Slices; ++of) all += tally(i, of)[1] * weight(tally(i, of)[0], highest);
      scale_row(i, weight(top[i], highest) * quick_inverse(all));
    }
  }
};
