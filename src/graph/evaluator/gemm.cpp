#include "graph/evaluator/gemm.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/half.h"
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

// Widens `count` elements of B into kWidth floats, the rest being zero. Fixed trip counts let the loops vectorise.
template <int64_t kWidth>
MODELC_VECTOR_BODY inline void pack_row(const Gemm& gemm, int64_t first, int64_t count, float* __restrict out) {
  if (gemm.b_dtype == DType::F32) {
    if (count == kWidth) {
      std::memcpy(out, gemm.b + first * sizeof(float), kWidth * sizeof(float));
    } else {
      std::fill_n(out, kWidth, 0.0F);
      std::memcpy(out, gemm.b + first * sizeof(float), count * sizeof(float));
    }
    return;
  }
  std::array<uint16_t, kWidth> narrow{};
  if (count == kWidth) {
    std::memcpy(narrow.data(), gemm.b + first * sizeof(uint16_t), sizeof(narrow));
  } else {
    std::memcpy(narrow.data(), gemm.b + first * sizeof(uint16_t), count * sizeof(uint16_t));
  }
  if (gemm.b_dtype == DType::F16) {
    for (int64_t i = 0; i < kWidth; ++i) out[i] = half_to_float(narrow[i]);
  } else {
    for (int64_t i = 0; i < kWidth; ++i) out[i] = bfloat_to_float(narrow[i]);
  }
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
  using Vector = typename Floats<kLanes>::Vector;
  // NOLINTBEGIN(modernize-avoid-c-arrays): a template argument would lose the vector attribute
  Vector sums[kTileRows][2] = {};
  // NOLINTEND(modernize-avoid-c-arrays)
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
    constexpr int64_t kWidth = 2 * decltype(lanes)::value;
    for (int64_t first_k = 0; first_k < gemm.k; first_k += kBlockDepth) {
      const int64_t depth = std::min(gemm.k - first_k, kBlockDepth);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t column = 0; column < columns; column += kWidth) {
          pack_row<kWidth>(gemm, (first_k + k) * gemm.b_stride + first_column + column,
                           std::min(kWidth, columns - column), &packed->values[column * depth + k * kWidth]);
        }
      }
      for (int64_t row = first_row; row < end_row; row += kTileRows) {
        for (int64_t column = 0; column < columns; column += kWidth) {
          multiply_tile<kWidth / 2>(gemm, {.a = gemm.a + row * gemm.a_stride + first_k,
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
