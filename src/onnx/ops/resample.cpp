#include "onnx/ops/resample.h"

#include <algorithm>
#include <cmath>

namespace modelc::onnx {
namespace {

// The triangle, or Keys' cubic.
double filter_weight(const Filter& filter, double offset) {
  const double d = std::abs(offset) / filter.width;
  if (!filter.cubic) return std::max(1 - d, 0.0);
  if (d <= 1) return ((filter.cubic_a + 2) * d - (filter.cubic_a + 3)) * d * d + 1;
  return d < 2 ? filter.cubic_a * (d - 1) * (d - 2) * (d - 2) : 0;
}

// Whether `indices` name every element of the axis in turn, equally often.
bool repeats_evenly(const Ints& indices, int64_t extent) {
  if (std::ssize(indices) % extent != 0) return false;
  const int64_t times = std::ssize(indices) / extent;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] != i / times) return false;
  }
  return true;
}

}  // namespace

Expr resample_nearest(Expr x, int axis, Ints indices) {
  const int64_t extent = x.dim(axis);
  for (int64_t& index : indices) index = std::clamp<int64_t>(index, 0, extent - 1);
  if (repeats_evenly(indices, extent)) return x.repeat_each(axis, std::ssize(indices) / extent);
  return x.gather(axis, x.emitter().integers(indices));
}

Expr resample_filtered(Expr x, int axis, const std::vector<double>& coordinates, const Filter& filter) {
  const int64_t extent = x.dim(axis);
  const int64_t count = std::ssize(coordinates);
  const auto reach = static_cast<int64_t>(std::ceil((filter.cubic ? 2 : 1) * filter.width));
  const int64_t taps = 2 * reach;
  x.emitter().check_shape({taps, count});
  x.emitter().check_table(taps * count);

  Ints indices(taps * count);
  std::vector<double> weights(taps * count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = static_cast<int64_t>(std::floor(coordinates[i])) - reach + 1;
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t index = first + tap;
      const int64_t inside = std::clamp<int64_t>(index, 0, extent - 1);
      const bool excluded = filter.exclude_outside && inside != index;
      indices[tap * count + i] = inside;
      weights[tap * count + i] = excluded ? 0 : filter_weight(filter, static_cast<double>(index) - coordinates[i]);
      total += weights[tap * count + i];
    }
    for (int64_t tap = 0; tap < taps && total != 0; ++tap) weights[tap * count + i] /= total;
  }

  // The taps are a leading axis of the tables. A few are added one by one, which needs no reduction kernel.
  constexpr int64_t kMostUnrolledTaps = 4;
  const Expr sources = x.emitter().integers(indices).reshape({taps, count});
  const Expr factors = x.emitter().reals(weights, x.dtype()).along(axis, x.rank()).split_axis(axis, {taps, count});
  if (taps > kMostUnrolledTaps) return (x.gather(axis, sources) * factors).sum({axis}).squeeze(axis);
  const auto term = [&](int64_t tap) { return x.gather(axis, sources.pick(0, tap)) * factors.pick(axis, tap); };
  Expr sum = term(0);
  for (int64_t tap = 1; tap < taps; ++tap) sum = sum + term(tap);
  return sum;
}

}  // namespace modelc::onnx
