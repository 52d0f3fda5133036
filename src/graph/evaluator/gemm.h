#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace modelc::ir::eval {

// C[m, n] += A[m, k] B[k, n] in float32. Rows are dense, and row strides count elements.
struct Gemm {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const float* a = nullptr;
  int64_t a_stride = 0;
  const std::byte* b = nullptr;
  DType b_dtype = DType::F32;  // or a 16-bit float, which is widened a block at a time
  int64_t b_stride = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
};

// Splits C into blocks that can be computed in any order, on any threads, with the same bits.
int64_t block_count(const Gemm& gemm);
int64_t block_cost(const Gemm& gemm);
void multiply_block(const Gemm& gemm, int64_t block);

}  // namespace modelc::ir::eval
