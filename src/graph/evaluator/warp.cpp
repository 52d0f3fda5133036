#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/evaluator/loops.h"
#include "graph/evaluator/operations.h"

namespace modelc::ir::eval {
namespace {

using Homography = std::array<float, 9>;

struct Plane {
  const uint8_t* pixels;
  int64_t width;
  int64_t height;
  int64_t row_stride;
  int64_t column_stride;
};

int64_t clamped_coordinate(float coordinate, int64_t extent) {
  if (std::isnan(coordinate)) return 0;
  return static_cast<int64_t>(std::clamp<double>(coordinate, 0, static_cast<double>(extent - 1)));
}

// The order of operations is part of the specification, and the build forbids fused multiply-adds.
uint8_t sample(const Plane& plane, const Homography& m, int64_t column, int64_t row, bool has_border) {
  const auto x = static_cast<float>(column);
  const auto y = static_cast<float>(row);
  const float w = (m[6] * x + m[7] * y) + m[8];
  const float u = std::nearbyint(((m[0] * x + m[1] * y) + m[2]) / w);
  const float v = std::nearbyint(((m[3] * x + m[4] * y) + m[5]) / w);
  const int64_t source_column = clamped_coordinate(u, plane.width);
  const int64_t source_row = clamped_coordinate(v, plane.height);
  if (has_border && (u != static_cast<double>(source_column) || v != static_cast<double>(source_row))) {
    return Warp::kBorder;
  }
  return plane.pixels[source_row * plane.row_stride + source_column * plane.column_stride];
}

}  // namespace

Tensor warp(const Tensor& frame, const Tensor& layout, const Tensor& matrix, const Warp& op, const TensorType& type) {
  const int64_t width = layout.int_at(0);
  const int64_t height = layout.int_at(1);
  const int64_t stride = layout.int_at(2);
  const int64_t chroma_offset = layout.int_at(3);
  const bool is_luma = op.kind == Warp::Kind::Luma;
  const int64_t luma_end = (height - 1) * stride + width;
  const int64_t chroma_end = is_luma ? 0 : chroma_offset + (height / 2 - 1) * stride + width;
  if (width < 2 || height < 2 || stride < width || chroma_offset < 0 ||
      std::max(luma_end, chroma_end) > frame.elements()) {
    fail("{} bytes are no {}x{} frame with stride {} and chroma offset {}", frame.elements(), width, height, stride,
         chroma_offset);
  }

  Homography m{};
  std::copy_n(matrix.data<float>(), m.size(), m.begin());
  const Plane luma{frame.data<uint8_t>(), width, height, stride, 1};
  Tensor result(type);
  auto* out = result.mutable_data<uint8_t>();
  const int64_t columns = type.shape.back();
  const int64_t rows = type.shape[type.rank() - 2];
  const auto fill_plane = [&](int64_t plane, const auto& pixel_at) {
    for_ranges(rows, columns, [&](int64_t begin, int64_t end) {
      for (int64_t y = begin; y < end; ++y) {
        for (int64_t x = 0; x < columns; ++x) out[(plane * rows + y) * columns + x] = pixel_at(x, y);
      }
    });
  };
  if (is_luma) {
    fill_plane(0, [&](int64_t x, int64_t y) { return sample(luma, m, x, y, true); });
    return result;
  }

  for (int64_t plane = 0; plane < 4; ++plane) {
    fill_plane(plane,
               [&](int64_t x, int64_t y) { return sample(luma, m, 2 * x + plane / 2, 2 * y + plane % 2, false); });
  }
  constexpr Homography kChromaScale{1, 1, 0.5F, 1, 1, 0.5F, 2, 2, 1};
  for (size_t i = 0; i < m.size(); ++i) m[i] *= kChromaScale[i];
  for (int64_t channel = 0; channel < 2; ++channel) {
    const Plane chroma{luma.pixels + chroma_offset + channel, width / 2, height / 2, stride, 2};
    fill_plane(4 + channel, [&](int64_t x, int64_t y) { return sample(chroma, m, x, y, false); });
  }
  return result;
}

}  // namespace modelc::ir::eval
