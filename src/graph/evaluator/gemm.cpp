#include "graph/evaluator/gemm.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "graph/evaluator/loops.h"

namespace modelc::ir::eval {
namespace {

constexpr int64_t kBlockRows = 288;
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kBlockDepth = 128;
constexpr int64_t kTileRows = 6;

struct alignas(64) PackedBlock {
  std::array<float, kBlockDepth * kBlockColumns> values;
};

template <typename Vector>
MODELC_VECTOR_BODY inline void load_lanes(Vector& vector, const std::byte* from, int64_t count) {
  constexpr int64_t kLaneBytes = sizeof(vector[0]);
  if (count * kLaneBytes >= int64_t{sizeof(Vector)}) {
    std::memcpy(&vector, from, sizeof(Vector));
    return;
  }
  Vector partial{};
  std::memcpy(&partial, from, count * kLaneBytes);
  vector = partial;
}

// Stores one vector of floats: up to `count` elements of B from `first` on, and zeros after them.
template <int kLanes>
MODELC_VECTOR_BODY inline void pack_vector(const Gemm& gemm, int64_t first, int64_t count, float* out) {
  using Words = typename Vectors<kLanes>::Words;
  using Floats = typename Vectors<kLanes>::Floats;
  Words bits{};
  if (count > 0 && gemm.b_dtype == DType::F32) {
    load_lanes(bits, gemm.b + first * sizeof(float), count);
  } else if (count > 0) {
    typename Vectors<kLanes>::HalfWords narrow;
    load_lanes(narrow, gemm.b + first * sizeof(uint16_t), count);
    bits = __builtin_convertvector(narrow, Words) << 16;
  }
  if (gemm.b_dtype == DType::F16) {
    // half_to_float(), lane by lane.
    const Words magnitude = (bits & 0x7fff0000U) >> 3;
    const auto is_special = reinterpret_cast<Words>(magnitude >= 0x0f800000U);
    const auto is_subnormal = reinterpret_cast<Words>(magnitude < 0x00800000U);
    const auto subnormal = reinterpret_cast<Words>(reinterpret_cast<Floats>(magnitude + 0x38800000U) - 0x1p-14F);
    const Words rebiased = magnitude + 0x38000000U + (is_special & 0x38000000U);
    bits = (bits & 0x80000000U) | (is_subnormal & subnormal) | (~is_subnormal & rebiased);
  }
  std::memcpy(out, &bits, sizeof(bits));
}

struct Tile {
  const float* a;
  const float* panel;  // `depth` rows of two vectors
  float* c;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

template <int kLanes>
MODELC_VECTOR_BODY inline void multiply_tile(const Gemm& gemm, const Tile& tile) {
  using Vector = typename Vectors<kLanes>::Floats;
  Vector sums[kTileRows][2] = {};
  std::array<const float*, kTileRows> a{};
  for (int64_t row = 0; row < kTileRows; ++row) a[row] = tile.a + std::min(row, tile.rows - 1) * gemm.a_stride;
  for (int64_t k = 0; k < tile.depth; ++k) {
    Vector left;
    Vector right;
    std::memcpy(&left, tile.panel + 2 * k * kLanes, sizeof(Vector));
    std::memcpy(&right, tile.panel + (2 * k + 1) * kLanes, sizeof(Vector));
#pragma GCC unroll 6
    for (int64_t row = 0; row < kTileRows; ++row) {
      sums[row][0] += left * a[row][k];
      sums[row][1] += right * a[row][k];
    }
  }
#pragma GCC unroll 6
  for (int64_t row = 0; row < kTileRows; ++row) {
    if (row >= tile.rows) break;
#pragma GCC unroll 2
    for (int64_t half = 0; half < 2; ++half) {
      const int64_t count = tile.columns - half * kLanes;
      if (count <= 0) break;
      float* c = tile.c + row * gemm.c_stride + half * kLanes;
      Vector total = sums[row][half];
      if (count >= kLanes) {
        Vector before;
        std::memcpy(&before, c, sizeof(Vector));
        total += before;
        std::memcpy(c, &total, sizeof(Vector));
      } else {
        for (int64_t lane = 0; lane < count; ++lane) c[lane] += total[lane];
      }
    }
  }
}

}  // namespace

int64_t block_count(const Gemm& gemm) { return ceil_div(gemm.m, kBlockRows) * ceil_div(gemm.n, kBlockColumns); }

int64_t block_cost(const Gemm& gemm) {
  constexpr int64_t kProductsPerOperation = 16;
  return std::clamp(gemm.m, kProductsPerOperation, kBlockRows) * std::min(gemm.n, kBlockColumns) * gemm.k /
         kProductsPerOperation;
}

void multiply_block(const Gemm& gemm, int64_t block) {
  const int64_t column_blocks = ceil_div(gemm.n, kBlockColumns);
  const int64_t first_row = block / column_blocks * kBlockRows;
  const int64_t first_column = block % column_blocks * kBlockColumns;
  const int64_t end_row = std::min(gemm.m, first_row + kBlockRows);
  const int64_t columns = std::min(gemm.n - first_column, kBlockColumns);
  const auto packed = std::make_unique_for_overwrite<PackedBlock>();

  with_widest_vectors([&](auto lanes) MODELC_VECTOR_BODY {
    constexpr int kLanes = decltype(lanes)::value;
    constexpr int64_t kWidth = int64_t{2} * kLanes;
    for (int64_t first_k = 0; first_k < gemm.k; first_k += kBlockDepth) {
      const int64_t depth = std::min(gemm.k - first_k, kBlockDepth);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t column = 0; column < columns; column += kWidth) {
          const int64_t first = (first_k + k) * gemm.b_stride + first_column + column;
          float* out = &packed->values[column * depth + k * kWidth];
          pack_vector<kLanes>(gemm, first, columns - column, out);
          pack_vector<kLanes>(gemm, first + kLanes, columns - column - kLanes, out + kLanes);
        }
      }
      for (int64_t row = first_row; row < end_row; row += kTileRows) {
        for (int64_t column = 0; column < columns; column += kWidth) {
          multiply_tile<kLanes>(gemm, {.a = gemm.a + row * gemm.a_stride + first_k,
                                       .panel = &packed->values[column * depth],
                                       .c = gemm.c + row * gemm.c_stride + first_column + column,
                                       .rows = end_row - row,
                                       .columns = columns - column,
                                       .depth = depth});
        }
      }
    }
  });
}

}  // namespace modelc::ir::eval
