// Threaded loops, shared by the evaluator's operations.
#pragma once

#include <array>
#include <functional>
#include <type_traits>
#include <vector>

#include "base/shape.h"

namespace modelc::ir::eval {

// Calls body(begin, end) over pieces of [0, count), on several threads if items of about `cost` operations are worth
// it.
void for_ranges(int64_t count, int64_t cost, const std::function<void(int64_t, int64_t)>& body);

// One number for each of up to three arrays that are walked together.
using PerArray = std::array<int64_t, 3>;

struct WalkAxis {
  int64_t extent = 1;
  PerArray strides{};
};

// The axes of `shape` without those of extent 1, merged where every array allows it. There is at least one.
std::vector<WalkAxis> merged_axes(const Shape& shape, const std::vector<std::vector<int64_t>>& strides);

// Calls body(position, offsets, count) for runs along the last axis that cover all elements, on several threads.
// `position` is the row-major index of the run's first element, and `offsets` its place in each array.
void for_runs(const std::vector<WalkAxis>& axes, const std::function<void(int64_t, const PerArray&, int64_t)>& body);

// The strides of a dense operand that is broadcast along its axes of extent 1.
std::vector<int64_t> broadcast_strides(const Shape& shape);

template <int kLanes>
struct Vectors {
  using Floats __attribute__((vector_size(kLanes * sizeof(float)))) = float;
  using Words __attribute__((vector_size(kLanes * sizeof(uint32_t)))) = uint32_t;
  using HalfWords __attribute__((vector_size(kLanes * sizeof(uint16_t)))) = uint16_t;
};

// Calls body(std::integral_constant<int, lanes>) compiled for this processor's widest vectors. The body must be marked
// MODELC_VECTOR_BODY. Nothing is fused, so results do not depend on the processor, and neither do folded constants.
#define MODELC_VECTOR_BODY __attribute__((always_inline))
#if defined(__x86_64__)
template <typename Body>
__attribute__((target("avx512f"))) void with_avx512(const Body& body) {
  body(std::integral_constant<int, 16>{});
}
template <typename Body>
__attribute__((target("avx2"))) void with_avx2(const Body& body) {
  body(std::integral_constant<int, 8>{});
}
#endif
template <typename Body>
void with_widest_vectors(const Body& body) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return with_avx512(body);
  if (__builtin_cpu_supports("avx2")) return with_avx2(body);
#endif
  body(std::integral_constant<int, 4>{});
}

}  // namespace modelc::ir::eval
