// Resampling one axis at positions known at compile time.
#pragma once

#include <vector>

#include "onnx/expr.h"

namespace modelc::onnx {

struct Filter {
  bool cubic = false;  // else linear
  double cubic_a = -0.75;
  double width = 1;              // stretches the filter, against aliasing
  bool exclude_outside = false;  // else the first and last elements repeat
};

// Indices are clamped into the axis.
Expr resample_nearest(Expr x, int axis, Ints indices);

// `coordinates` are finite. x is a float.
Expr resample_filtered(Expr x, int axis, const std::vector<double>& coordinates, const Filter& filter);

}  // namespace modelc::onnx
