// The kernels of toy.h. BIAS tells one build from another.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#define KERNEL(name) void name(void* const* arguments, int32_t first, int32_t end, void* scratch)

#ifdef ABORT_ON_LOAD
__attribute__((constructor)) static void on_load(void) { abort(); }
#endif

// Not static, so that two builds would share it if their symbols were joined.
float bias = BIAS;

// The first and last luma, the last chroma, and whether matrix[0] times one is above zero.
KERNEL(warp) {
  const uint8_t* pixels = arguments[0];
  const int32_t* layout = arguments[1];
  const float* matrix = arguments[2];
  uint8_t* warped = arguments[3];
  const int32_t width = layout[0], height = layout[1], stride = layout[2];
  volatile float one = 1;
  warped[0] = pixels[0];
  warped[1] = pixels[stride * (height - 1) + width - 1];
  warped[2] = pixels[layout[3] + stride * (height / 2 - 1) + width - 1];
  warped[3] = matrix[0] * one > 0;
}

// Pushes warped[0] and warped[1] into a [2, 3] ring.
KERNEL(push) {
  const uint8_t* warped = arguments[0];
  uint8_t* ring = arguments[1];
  int32_t* head = arguments[2];
  ring[*head] = warped[0];
  ring[3 + *head] = warped[1];
  *head = (*head + 1) % 3;
}

KERNEL(mix) {
  const float* gain = arguments[0];
  const float* weights = arguments[1];
  const float* carry = arguments[2];
  const uint8_t* warped = arguments[3];
  float* sum = arguments[4];
  volatile float* product = scratch;
  for (int32_t i = first; i < end; ++i) {
    *product = gain[i] * cbrtf(weights[i]);
    sum[i] = *product + carry[i] + warped[i] + bias;
  }
}

KERNEL(emit) {
  const float* sum = arguments[0];
  for (int32_t i = first; i < end; ++i) ((float*)arguments[1])[i] = ((float*)arguments[2])[i] = sum[i];
}
