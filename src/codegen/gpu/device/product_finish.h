// From the partial sums that a product's tiles wrote to shared memory, to its results.

// Adds up the `Slices` partial sums, `Stride` apart, that each of a cluster's `Blocks` blocks holds.
template <int N, int Slices, int Stride, int Blocks>
INLINE vec<f32, N> add_partials(const f32* first) {
  vec<f32, N> total;
  UNROLL for (int rank = 0; rank < Blocks; ++rank) {
    UNROLL for (int slice = 0; slice < Slices; ++slice) {
      const vec<f32, N> part = load<N>((Blocks > 1 ? in_block(first, rank) : first) + slice * Stride);
      EACH(N) total[el] = rank + slice == 0 ? part[el] : total[el] + part[el];
    }
  }
  return total;
}

// From sums over a row of `Length` values to those over the row's layer norm, given the row's moments, and for each
// column the sum of its weights and its offset.
template <int Length, int N>
INLINE vec<f32, N> normalize(vec<f32, N> sums, vec<f32, 2> moments, f32 epsilon, f32 gain, vec<f32, N> totals,
                             vec<f32, N> offsets) {
  const f32 mean = moments[0] * (1.0f / Length);
  const f32 scale = gain * rsqrtf(fmaxf(moments[1] * (1.0f / Length) - mean * mean, 0) + epsilon);
  EACH(N) sums[el] = (sums[el] - mean * totals[el]) * scale + offsets[el];
  return sums;
}
