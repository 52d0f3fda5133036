// The operations of the IR. Each has one result, and its meaning is defined for every input, so that the evaluator and
// all targets agree even on values outside a model's domain.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/tensor.h"

namespace modelc::ir {

// Operands share one type, which is also the result's, unless noted. Integers wrap around.
enum class Fn : uint8_t {
  // To the node's type. Float to integer truncates and saturates, with NaN as 0. To Bool is `!= 0`.
  Cast,
  // Floats and integers. Relu keeps a NaN.
  Neg,
  Abs,
  Relu,
  // Floats. Round takes ties to even.
  Floor,
  Ceil,
  Round,
  Sqrt,
  Exp,
  Log,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Sigmoid,
  GeluErf,
  GeluTanh,
  // Two floats or integers. Div truncates integers and Rem has the dividend's sign; by integer zero both give 0.
  // Min and Max keep a NaN. Pow takes floats only.
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  Pow,
  Min,
  Max,
  // Two integers or Bools, bit by bit. Shifts take unsigned integers, and give 0 from the type's width on.
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  // Two of any type, giving Bool.
  Equal,
  Less,
  LessEqual,
  // (Bool, a, b): a where true.
  Select,
};

// How values are combined. Min and Max keep a NaN. Not for Bool.
enum class Combine : uint8_t { Sum, Product, Min, Max };

// What a named buffer holds when the stage starts.
struct Input {
  std::string buffer;
  bool operator==(const Input&) const = default;
};

// An F32 node may be stored as F16 or BF16.
struct Constant {
  Tensor value;
  // The same storage, not merely equal contents.
  bool operator==(const Constant& other) const {
    return value.type() == other.value.type() && value.bytes().data() == other.value.bytes().data();
  }
};

// Element-wise. Operands have the result's rank, and each of their extents is the result's or 1.
struct Map {
  Fn fn;
  bool operator==(const Map&) const = default;
};

// The same elements in row-major order.
struct Reshape {
  bool operator==(const Reshape&) const = default;
};

// Any mix of transposition, slicing, broadcasting and sliding windows. The operand's index on its axis `a` is
// start[a] plus the sum of step * index over the result axes whose source is `a`. It never leaves the operand.
struct View {
  static constexpr int kBroadcast = -1;
  struct Axis {
    int source = kBroadcast;
    int64_t step = 1;
    bool operator==(const Axis&) const = default;
  };
  std::vector<Axis> axes;      // one for each axis of the result
  std::vector<int64_t> start;  // one for each axis of the operand
  bool operator==(const View&) const = default;
};

struct Concat {
  int axis;
  bool operator==(const Concat&) const = default;
};

// (data, fill): `data` placed at offset `before` in the result, and the scalar `fill` around it.
struct Pad {
  std::vector<int64_t> before;
  bool operator==(const Pad&) const = default;
};

// (data, I32 or I64 indices): the indices' axes replace `axis`. Indices are clamped into the axis.
struct Gather {
  int axis;
  bool operator==(const Gather&) const = default;
};

// (data [N, C], I32 or I64 indices [M], updates [M, C]): `data` with each update in turn replacing, or combined with,
// the row that its index names. Indices are clamped.
struct Scatter {
  std::optional<Combine> combine;
  bool operator==(const Scatter&) const = default;
};

// The result keeps the ascending `axes`, with extent 1.
struct Reduce {
  Combine combine;
  std::vector<int> axes;
  bool operator==(const Reduce&) const = default;
};

// The inclusive running combination along the last axis.
struct Scan {
  Combine combine;
  bool operator==(const Scan&) const = default;
};

// I64 positions that sort the last axis. Stable; NaN counts as the largest value.
struct ArgSort {
  bool descending;
  bool operator==(const ArgSort&) const = default;
};

// (image [N, H, W, C], weights [KH, KW, C / groups, O]) -> [N, OH, OW, O], with zero padding. Arrays are {y, x}.
struct Conv {
  std::array<int64_t, 2> stride{1, 1};
  std::array<int64_t, 2> dilation{1, 1};
  std::array<int64_t, 2> pad_before{0, 0};
  std::array<int64_t, 2> pad_after{0, 0};
  int64_t groups = 1;
  bool operator==(const Conv&) const = default;
};

// ([..., M, K], [..., K, N]) -> [..., M, N], of equal rank. Leading extents broadcast as in Map.
struct MatMul {
  bool operator==(const MatMul&) const = default;
};

// (x - mean) / sqrt(variance + epsilon) over the last axis. Scale and shift are separate Maps.
struct LayerNorm {
  float epsilon;
  bool operator==(const LayerNorm&) const = default;
};

// Over the last axis.
struct Softmax {
  bool operator==(const Softmax&) const = default;
};

// (frame U8 [1], layout I32 [4], matrix F32 [3, 3]): the warp of docs/pipeline.md. `frame` is an Input that stands for
// the caller's whole NV12 frame, and `layout` is its width, height, stride and chroma offset.
struct Warp {
  enum class Kind : uint8_t {
    Yuv420,  // U8 [6, H / 2, W / 2], clamped to the frame
    Luma,    // U8 [H, W], with kBorder outside the frame
  };
  static constexpr uint8_t kBorder = 16;
  Kind kind;
  ImageSize size;
  bool operator==(const Warp&) const = default;
};

using Op = std::variant<Input, Constant, Map, Reshape, View, Concat, Pad, Gather, Scatter, Reduce, Scan, ArgSort, Conv,
                        MatMul, LayerNorm, Softmax, Warp>;

}  // namespace modelc::ir
