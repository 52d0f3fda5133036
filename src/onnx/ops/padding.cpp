// Padding and cropping.
#include <algorithm>
#include <cstdlib>

#include "onnx/operators.h"

namespace modelc::onnx {
namespace {

// Removes what the negative amounts ask for.
Expr crop_by(Expr x, const Ints& before, const Ints& after) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t start = std::max<int64_t>(-before[axis], 0);
    const int64_t count = x.dim(axis) - start + std::min<int64_t>(after[axis], 0);
    if (count < 0) fail("its pads remove more than all of axis {}", axis);
    x = x.slice(axis, start, count);
  }
  return x;
}

Ints positive_parts(Ints amounts) {
  for (int64_t& amount : amounts) amount = std::max<int64_t>(amount, 0);
  return amounts;
}

Expr pad_or_crop(Expr x, const Ints& before, const Ints& after, Expr fill) {
  return crop_by(x.pad(positive_parts(before), positive_parts(after), fill), before, after);
}

// The element that a position outside the axis repeats.
int64_t padding_source(std::string_view mode, int64_t position, int64_t extent) {
  if (mode == "edge" || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  if (mode == "wrap") return (position % extent + extent) % extent;
  const int64_t period = 2 * (extent - 1);
  const int64_t phase = std::abs(position) % period;
  return std::min(phase, period - phase);
}

Expr pad_from_self(Expr x, int axis, int64_t before, int64_t after, std::string_view mode) {
  if (before == 0 && after == 0) return x;
  const int64_t extent = x.dim(axis);
  if (extent == 0) fail("the empty axis {} has nothing to pad with", axis);
  x.emitter().check_table(before + after);
  const auto margin = [&](int64_t first, int64_t count) {
    Ints sources(count);
    for (int64_t i = 0; i < count; ++i) sources[i] = padding_source(mode, first + i, extent);
    return x.gather(axis, x.emitter().integers(sources));
  };
  return concat({margin(-before, before), x, margin(extent, after)}, axis);
}

// The axes in `given`, or else all of x's.
std::vector<int> padded_axes(Expr x, const std::optional<Ints>& given) {
  return given ? checked_axes(*given, x.rank()) : axis_range(0, x.rank());
}

void lower_pad(Call& call) {
  Expr x = call.input(0);
  const Ints pads = call.opset() < 11 ? call.ints("pads") : call.input_ints(1);
  const std::vector<int> axes = padded_axes(x, call.has_input(3) ? std::optional(call.input_ints(3)) : std::nullopt);
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  const int64_t most = call.emitter().limits().elements;
  for (const int64_t amount : pads) {
    if (amount < -most || amount > most) fail("a pad of {} is too large: the limit is {} elements", amount, most);
  }
  Ints before(x.rank(), 0);
  Ints after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }

  const Expr fill = call.opset() < 11 ? x.scalar(call.real("value", 0)) : call.optional_input(2).value_or(x.scalar(0));
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") return call.output(pad_or_crop(x, before, after, fill));
  x = crop_by(x, before, after);
  before = positive_parts(before);
  after = positive_parts(after);
  for (const int axis : axes) x = pad_from_self(x, axis, before[axis], after[axis], mode);
  call.output(x);
}

void lower_center_crop_pad(Call& call) {
  const Expr x = call.input(0);
  const Ints extents = call.input_ints(1);
  const std::vector<int> axes = padded_axes(x, call.has("axes") ? std::optional(call.ints("axes")) : std::nullopt);
  if (extents.size() != axes.size()) fail("it has {} extents for {} axes", extents.size(), axes.size());
  call.emitter().check_shape(extents);
  Ints before(x.rank(), 0);
  Ints after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = extents[i] - x.dim(axes[i]);
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  call.output(pad_or_crop(x, before, after, x.scalar(0)));
}

}  // namespace

Family padding_operators() {
  return {
      {"CenterCropPad", 18, lower_center_crop_pad},
      {"Pad", 2, lower_pad},
  };
}

}  // namespace modelc::onnx
