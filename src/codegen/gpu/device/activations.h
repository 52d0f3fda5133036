// Activations from the GPU's quick exponential and reciprocal.

constexpr f32 kLog2E = 1.4426950408889634f;

INLINE f32 sigmoid(f32 x) { return quick_inverse(1 + quick_exp2(-kLog2E * x)); }

INLINE f32 gelu_tanh(f32 x) {
  return x * quick_inverse(1 + quick_exp2(x * (-1.5957691216057308f * kLog2E - 0.07135481627260025f * kLog2E * x * x)));
}

// The logarithm of the normal distribution's tail is nearly a polynomial. The error is under 1e-6.
INLINE f32 gelu_erf(f32 x) {
  const f32 t = fabsf(x);
  const f32 tail = quick_exp2(
      -1.0000051f +
      t * (-1.1509823f + t * (-0.4596202f + t * (-0.052131463f + t * (0.0071942713f + t * -0.00048760843f)))));
  return x * (x < 0 ? tail : 1 - tail);
}
