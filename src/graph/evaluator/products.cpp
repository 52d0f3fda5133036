// Matrix products and convolutions. Float32 goes through the blocked product where that pays; the rest is plain loops.
#include <algorithm>
#include <cstring>

#include "graph/evaluator/gemm.h"
#include "graph/evaluator/loops.h"
#include "graph/evaluator/operations.h"
#include "graph/evaluator/scalars.h"

namespace modelc::ir::eval {
namespace {

// Where each matrix of a product's result finds its operand, in elements.
int64_t matrix_offset(const Shape& operand, const Shape& result, int64_t matrix) {
  int64_t offset = 0;
  int64_t stride = operand[operand.size() - 2] * operand.back();
  for (size_t axis = result.size() - 2; axis-- > 0; matrix /= result[axis]) {
    if (operand[axis] != 1) offset += matrix % result[axis] * stride;
    stride *= operand[axis];
  }
  return offset;
}

template <typename T>
void multiply_plainly(const Tensor& a, const Tensor& b, Tensor& result) {
  const Shape& shape = result.shape();
  const int64_t m = shape[shape.size() - 2];
  const int64_t n = shape.back();
  const int64_t depth = a.shape().back();
  for_ranges(result.elements() / n, n * depth, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* left = a.data<T>() + matrix_offset(a.shape(), shape, row / m) + row % m * depth;
      const T* right = b.data<T>() + matrix_offset(b.shape(), shape, row / m);
      T* out = result.mutable_data<T>() + row * n;
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < n; ++j) out[j] = sum_of(out[j], product_of(left[k], right[k * n + j]));
      }
    }
  });
}

void multiply_on_all_cores(const Gemm& gemm) {
  for_ranges(block_count(gemm), block_cost(gemm), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) multiply_block(gemm, block);
  });
}

// Pixels count through the batch and both axes of an image.
struct ConvGeometry {
  Conv op;
  Shape image;
  Shape weights;
  Shape result;

  int64_t pixels() const { return result[0] * result[1] * result[2]; }
  int64_t taps() const { return weights[0] * weights[1]; }
  int64_t group_inputs() const { return weights[2]; }
  int64_t group_outputs() const { return weights[3] / op.groups; }

  // For each tap of an output pixel, where its input pixel starts in the image; -1 in the padding.
  void find_taps(int64_t pixel, std::vector<int64_t>& starts) const {
    starts.clear();
    const int64_t batch = pixel / (result[1] * result[2]);
    const int64_t top = pixel / result[2] % result[1] * op.stride[0] - op.pad_before[0];
    const int64_t left = pixel % result[2] * op.stride[1] - op.pad_before[1];
    for (int64_t row = 0; row < weights[0]; ++row) {
      for (int64_t column = 0; column < weights[1]; ++column) {
        const int64_t y = top + row * op.dilation[0];
        const int64_t x = left + column * op.dilation[1];
        const bool is_inside = y >= 0 && y < image[1] && x >= 0 && x < image[2];
        starts.push_back(is_inside ? ((batch * image[1] + y) * image[2] + x) * image[3] : -1);
      }
    }
  }
};

void add_products(const float* a, const float* b, float* sums, int64_t count) {
  with_widest_vectors([=](auto lanes) MODELC_VECTOR_BODY {
    constexpr int kLanes = decltype(lanes)::value;
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      typename Vectors<kLanes>::Floats x;
      typename Vectors<kLanes>::Floats y;
      typename Vectors<kLanes>::Floats sum;
      std::memcpy(&x, a + i, sizeof(x));
      std::memcpy(&y, b + i, sizeof(y));
      std::memcpy(&sum, sums + i, sizeof(sum));
      sum += x * y;
      std::memcpy(sums + i, &sum, sizeof(sum));
    }
    for (; i < count; ++i) sums[i] += a[i] * b[i];
  });
}

// Adds one tap's share to one output pixel.
template <typename T>
void add_tap(const ConvGeometry& geometry, const T* in, const T* weights, T* out) {
  const int64_t outputs = geometry.result[3];
  const int64_t group_inputs = geometry.group_inputs();
  const int64_t group_outputs = geometry.group_outputs();
  if constexpr (std::is_same_v<T, float>) {
    if (group_inputs == 1 && group_outputs == 1) return add_products(in, weights, out, outputs);
  }
  for (int64_t channel = 0; channel < group_inputs; ++channel) {
    for (int64_t group = 0; group < geometry.op.groups; ++group) {
      const T x = in[group * group_inputs + channel];
      for (int64_t o = group * group_outputs; o < (group + 1) * group_outputs; ++o) {
        out[o] = sum_of(out[o], product_of(x, weights[channel * outputs + o]));
      }
    }
  }
}

template <typename T>
void convolve_plainly(const ConvGeometry& geometry, const Tensor& image, const Tensor& weights, Tensor& result) {
  const std::vector<T> padding(geometry.image[3]);
  const int64_t tap_weights = geometry.group_inputs() * geometry.result[3];
  for_ranges(geometry.pixels(), weights.elements(), [&](int64_t begin, int64_t end) {
    std::vector<int64_t> starts;
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      geometry.find_taps(pixel, starts);
      for (int64_t tap = 0; tap < geometry.taps(); ++tap) {
        add_tap(geometry, starts[tap] < 0 ? padding.data() : image.data<T>() + starts[tap],
                weights.data<T>() + tap * tap_weights, result.mutable_data<T>() + pixel * geometry.result[3]);
      }
    }
  });
}

// One row for each of `count` output pixels, holding everything that the group reads for it.
Tensor patches_of(const ConvGeometry& geometry, const Tensor& image, int64_t group, int64_t first, int64_t count) {
  const int64_t channels = geometry.group_inputs();
  const int64_t depth = geometry.taps() * channels;
  Tensor patches({DType::F32, {count, depth}});
  for_ranges(count, depth, [&](int64_t begin, int64_t end) {
    std::vector<int64_t> starts;
    for (int64_t row = begin; row < end; ++row) {
      geometry.find_taps(first + row, starts);
      for (int64_t tap = 0; tap < geometry.taps(); ++tap) {
        if (starts[tap] < 0) continue;
        std::copy_n(image.data<float>() + starts[tap] + group * channels, channels,
                    patches.mutable_data<float>() + row * depth + tap * channels);
      }
    }
  });
  return patches;
}

void convolve_by_products(const ConvGeometry& geometry, const Tensor& image, const Tensor& weights, Tensor& result) {
  constexpr int64_t kPatchElements = 1 << 21;
  const int64_t depth = geometry.taps() * geometry.group_inputs();
  const int64_t outputs = geometry.result[3];
  const bool is_pointwise = geometry.taps() == 1 && geometry.op == Conv{};
  const int64_t chunk = is_pointwise ? geometry.pixels() : ceil_div(kPatchElements, depth);
  for (int64_t group = 0; group < geometry.op.groups; ++group) {
    const int64_t first_output = group * geometry.group_outputs();
    for (int64_t first = 0; first < geometry.pixels(); first += chunk) {
      const int64_t count = std::min(chunk, geometry.pixels() - first);
      const Tensor patches = is_pointwise ? image : patches_of(geometry, image, group, first, count);
      multiply_on_all_cores({.m = count,
                             .n = geometry.group_outputs(),
                             .k = depth,
                             .a = patches.data<float>(),
                             .a_stride = depth,
                             .b = weights.data<std::byte>() + first_output * size_of(weights.dtype()),
                             .b_dtype = weights.dtype(),
                             .b_stride = outputs,
                             .c = result.mutable_data<float>() + first * outputs + first_output,
                             .c_stride = outputs});
    }
  }
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const TensorType& type) {
  Tensor result(type);
  if (type.dtype != DType::F32) {
    with_type(type.dtype, [&]<typename T>(T) { multiply_plainly<T>(a, b, result); });
    return result;
  }
  const int64_t n = type.shape.back();
  const int64_t k = a.shape().back();
  // With a single B, all matrices of A are one tall matrix.
  const int64_t m = b.elements() == k * n ? type.elements() / n : type.shape[type.rank() - 2];
  const Gemm shared{.m = m, .n = n, .k = k, .a_stride = k, .b_dtype = b.dtype(), .b_stride = n, .c_stride = n};
  const int64_t blocks = block_count(shared);
  for_ranges(type.elements() / (m * n) * blocks, block_cost(shared), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t matrix = task / blocks;
      Gemm gemm = shared;
      gemm.a = a.data<float>() + matrix_offset(a.shape(), type.shape, matrix);
      gemm.b = b.data<std::byte>() + matrix_offset(b.shape(), type.shape, matrix) * size_of(b.dtype());
      gemm.c = result.mutable_data<float>() + matrix * m * n;
      multiply_block(gemm, task % blocks);
    }
  });
  return result;
}

Tensor conv(const Tensor& image, const Tensor& weights, const Conv& op, const TensorType& type) {
  constexpr int64_t kFewestGroupOutputs = 4;
  const ConvGeometry geometry{op, image.shape(), weights.shape(), type.shape};
  Tensor result(type);
  if (type.dtype == DType::F32 && (op.groups == 1 || geometry.group_outputs() >= kFewestGroupOutputs)) {
    convolve_by_products(geometry, image, weights, result);
  } else {
    with_type(type.dtype, [&]<typename T>(T) { convolve_plainly<T>(geometry, image, weights.widened(), result); });
  }
  return result;
}

}  // namespace modelc::ir::eval
