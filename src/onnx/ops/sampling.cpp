// Sampling an image at positions that arrive at run time.
#include <algorithm>

#include "onnx/operators.h"
#include "onnx/ops/formulas.h"
#include "onnx/ops/window.h"

namespace modelc::onnx {
namespace {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

struct GridMethod {
  Interpolation interpolation;
  std::string_view padding;
  bool align_corners;
};

// One of the pixels that each sample is made of. All are [N, samples, 1].
struct GridTap {
  Expr index;
  Expr weight;
  Expr is_inside;
};

// Keys' cubic with a = -0.75, for distances up to 1 and from 1 to 2.
Expr cubic_near(Expr d) { return (d * 1.25 - 2.25) * d * d + 1; }
Expr cubic_far(Expr d) { return (d - 1) * (d - 2) * (d - 2) * -0.75; }

GridTap grid_tap(Expr pixel, Expr weight, int64_t extent, const GridMethod& method) {
  const auto last = static_cast<double>(extent - 1);
  if (method.padding == "reflection" && extent > 1) {
    const double edge = method.align_corners ? 0 : -0.5;
    const double period = 2 * (last - 2 * edge);
    const Expr phase = abs(map(ir::Fn::Rem, pixel - edge, pixel.scalar(period)));
    pixel = minimum(phase, period - phase) + edge;
  }
  const Expr is_inside =
      method.padding == "zeros" ? (pixel >= 0) & (pixel <= last) : pixel.emitter().scalar(DType::Bool, 1);
  return {clamp(pixel, 0, last).cast(DType::I32), weight, is_inside};
}

// `position` runs from -1 to 1 across the axis.
std::vector<GridTap> grid_taps(Expr position, int64_t extent, const GridMethod& method) {
  const auto size = static_cast<double>(extent);
  Expr at = method.align_corners ? (position + 1) / 2 * (size - 1) : ((position + 1) * size - 1) / 2;
  const auto tap = [&](Expr pixel, Expr weight) { return grid_tap(pixel, weight, extent, method); };
  if (method.interpolation == Interpolation::Nearest) return {tap(round(at), at.scalar(1))};
  if (method.padding == "border") at = clamp(at, 0, size - 1);
  const Expr left = floor(at);
  const Expr t = at - left;
  if (method.interpolation == Interpolation::Linear) return {tap(left, 1 - t), tap(left + 1, t)};
  return {tap(left - 1, cubic_far(t + 1)), tap(left, cubic_near(t)), tap(left + 1, cubic_near(1 - t)),
          tap(left + 2, cubic_far(2 - t))};
}

// Opset 16 calls the modes bilinear and bicubic.
GridMethod read_grid_method(Call& call) {
  const std::string_view mode = call.opset() < 20 ? call.choice("mode", {"bilinear", "nearest", "bicubic"})
                                                  : call.choice("mode", {"linear", "nearest", "cubic"});
  GridMethod method{Interpolation::Linear, call.choice("padding_mode", {"zeros", "border", "reflection"}),
                    call.flag("align_corners")};
  if (mode == "nearest") method.interpolation = Interpolation::Nearest;
  if (mode.ends_with("cubic")) method.interpolation = Interpolation::Cubic;
  if (method.interpolation == Interpolation::Cubic && method.padding == "border") {
    fail("cubic sampling with border padding is not supported: ONNX's reference and ONNX Runtime disagree on it");
  }
  return method;
}

void lower_grid_sample(Call& call) {
  const Expr x = call.input(0);
  const Expr grid = call.input(1, x.rank());
  const Shape extents = spatial_shape(x);
  const auto count = static_cast<int>(extents.size());
  if (count > 3) fail("more than 3 spatial axes are not supported");
  if (grid.dim(0) != x.dim(0) || grid.dim(-1) != count || element_count(extents) == 0) {
    fail("a grid of shape {} does not fit {}", to_string(grid.shape()), to_string(x.type()));
  }
  const GridMethod method = read_grid_method(call);
  const Expr pixels = as_float(x).move_axis(1, -1).as_matrix(count + 1);
  const Expr points = grid.merge_axes(1, count);

  Emitter& emitter = call.emitter();
  std::vector<GridTap> taps{
      {emitter.iota(x.dim(0), DType::I32).along(0, 3), points.scalar(1), emitter.scalar(DType::Bool, 1)}};
  for (int axis = 0; axis < count; ++axis) {
    std::vector<GridTap> combined;
    for (const GridTap& inner : grid_taps(points.slice(2, count - 1 - axis, 1), extents[axis], method)) {
      for (const GridTap& outer : taps) {
        combined.push_back({outer.index * static_cast<double>(extents[axis]) + inner.index, outer.weight * inner.weight,
                            outer.is_inside & inner.is_inside});
      }
    }
    taps = std::move(combined);
  }

  const auto term = [&](const GridTap& tap) {
    const Expr value = pixels.gather(0, tap.index.squeeze(2)) * tap.weight.cast(pixels.dtype());
    return where(tap.is_inside, value, value.scalar(0));
  };
  Expr sum = term(taps.front());
  for (size_t i = 1; i < taps.size(); ++i) sum = sum + term(taps[i]);
  Shape shape = grid.shape();
  shape.back() = x.dim(1);
  call.output(sum.cast(x.dtype()).reshape(shape).move_axis(-1, 1));
}

void lower_affine_grid(Call& call) {
  const Expr theta = call.input(0, 3);
  const Ints size = call.input_ints(1);
  const int count = static_cast<int>(size.size()) - 2;
  if ((count != 2 && count != 3) || theta.shape() != Shape{size[0], count, count + 1}) {
    fail("theta of shape {} does not fit size {}", to_string(theta.shape()), to_string(size));
  }
  const bool align_corners = call.flag("align_corners");
  const auto column = [&](int index) {
    Shape shape(count + 2, 1);
    shape.front() = size[0];
    shape.back() = count;
    return theta.pick(2, index).reshape(shape);
  };
  Expr grid = column(count);
  for (int axis = 0; axis < count; ++axis) {
    const auto extent = static_cast<double>(size[2 + axis]);
    const Expr pixel = call.emitter().iota(size[2 + axis], theta.dtype()).along(1 + axis, count + 2);
    const Expr position = align_corners ? pixel * 2 / std::max(extent - 1, 1.0) - 1 : (pixel * 2 + 1) / extent - 1;
    grid = grid + position * column(count - 1 - axis);
  }
  call.output(grid);
}

}  // namespace

Family sampling_operators() {
  return {
      {"AffineGrid", 20, lower_affine_grid},
      {"GridSample", 16, lower_grid_sample},
  };
}

}  // namespace modelc::onnx
