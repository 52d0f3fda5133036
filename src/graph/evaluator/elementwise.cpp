#include <numbers>

#include "graph/evaluator/loops.h"
#include "graph/evaluator/operations.h"
#include "graph/evaluator/scalars.h"

namespace modelc::ir::eval {
namespace {

struct MapRun {
  void* out = nullptr;
  std::array<const void*, 3> in{};
  PerArray strides{};
  int64_t count = 0;

  template <typename T>
  T at(size_t operand, int64_t i) const {
    return static_cast<const T*>(in[operand])[i * strides[operand]];
  }
};

using MapLoop = void (*)(MapRun);

// The loop of a function without captures. A bool result is stored as a byte.
template <typename T, typename Function>
MapLoop loop_of(Function /*function*/) {
  return [](MapRun run) {
    for (int64_t i = 0; i < run.count; ++i) {
      if constexpr (std::is_invocable_v<Function, T>) {
        static_cast<std::invoke_result_t<Function, T>*>(run.out)[i] = Function{}(run.at<T>(0, i));
      } else {
        static_cast<std::invoke_result_t<Function, T, T>*>(run.out)[i] = Function{}(run.at<T>(0, i), run.at<T>(1, i));
      }
    }
  };
}

template <typename To, typename From>
To converted(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

template <typename T>
T negated(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <typename T>
bool is_minus_one(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}

template <typename T>
MapLoop float_loop(Fn fn) {
  switch (fn) {
    case Fn::Abs: return loop_of<T>([](T x) { return std::abs(x); });
    case Fn::Floor: return loop_of<T>([](T x) { return std::floor(x); });
    case Fn::Ceil: return loop_of<T>([](T x) { return std::ceil(x); });
    case Fn::Round: return loop_of<T>([](T x) { return std::nearbyint(x); });
    case Fn::Sqrt: return loop_of<T>([](T x) { return std::sqrt(x); });
    case Fn::Exp: return loop_of<T>([](T x) { return std::exp(x); });
    case Fn::Log: return loop_of<T>([](T x) { return std::log(x); });
    case Fn::Sin: return loop_of<T>([](T x) { return std::sin(x); });
    case Fn::Cos: return loop_of<T>([](T x) { return std::cos(x); });
    case Fn::Tan: return loop_of<T>([](T x) { return std::tan(x); });
    case Fn::Asin: return loop_of<T>([](T x) { return std::asin(x); });
    case Fn::Acos: return loop_of<T>([](T x) { return std::acos(x); });
    case Fn::Atan: return loop_of<T>([](T x) { return std::atan(x); });
    case Fn::Sinh: return loop_of<T>([](T x) { return std::sinh(x); });
    case Fn::Cosh: return loop_of<T>([](T x) { return std::cosh(x); });
    case Fn::Tanh: return loop_of<T>([](T x) { return std::tanh(x); });
    case Fn::Asinh: return loop_of<T>([](T x) { return std::asinh(x); });
    case Fn::Acosh: return loop_of<T>([](T x) { return std::acosh(x); });
    case Fn::Atanh: return loop_of<T>([](T x) { return std::atanh(x); });
    case Fn::Erf: return loop_of<T>([](T x) { return std::erf(x); });
    case Fn::Sigmoid: return loop_of<T>([](T x) { return 1 / (1 + std::exp(-x)); });
    case Fn::GeluErf: return loop_of<T>([](T x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>); });
    case Fn::GeluTanh:
      // (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel for negative u.
      return loop_of<T>([](T x) {
        constexpr T kTwiceRootOfTwoOverPi = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
        return x / (1 + std::exp(-kTwiceRootOfTwoOverPi * (x + static_cast<T>(0.044715) * x * x * x)));
      });
    case Fn::Div: return loop_of<T>([](T a, T b) { return a / b; });
    case Fn::Rem: return loop_of<T>([](T a, T b) { return std::fmod(a, b); });
    case Fn::Pow: return loop_of<T>([](T a, T b) { return std::pow(a, b); });
    default: return nullptr;
  }
}

template <typename T>
MapLoop integer_loop(Fn fn) {
  constexpr uint64_t kBits = 8 * sizeof(T);
  switch (fn) {
    case Fn::Abs: return loop_of<T>([](T x) { return x > 0 || std::is_unsigned_v<T> ? x : negated(x); });
    case Fn::Div:
      return loop_of<T>([](T a, T b) -> T {
        if (b == 0) return 0;
        return is_minus_one(b) ? negated(a) : a / b;
      });
    case Fn::Rem: return loop_of<T>([](T a, T b) -> T { return b == 0 || is_minus_one(b) ? 0 : a % b; });
    case Fn::And: return loop_of<T>([](T a, T b) -> T { return a & b; });
    case Fn::Or: return loop_of<T>([](T a, T b) -> T { return a | b; });
    case Fn::Xor: return loop_of<T>([](T a, T b) -> T { return a ^ b; });
    case Fn::ShiftLeft:
      return loop_of<T>(
          [](T a, T b) -> T { return static_cast<uint64_t>(b) < kBits ? static_cast<uint64_t>(a) << b : 0; });
    case Fn::ShiftRight: return loop_of<T>([](T a, T b) -> T { return static_cast<uint64_t>(b) < kBits ? a >> b : 0; });
    default: return nullptr;
  }
}

template <typename T>
MapLoop typed_loop(Fn fn, DType result) {
  switch (fn) {
    case Fn::Cast:
      if (result == DType::Bool) return loop_of<T>([](T x) { return x != 0; });
      return with_type(result, []<typename To>(To) { return loop_of<T>([](T x) { return converted<To>(x); }); });
    case Fn::Neg: return loop_of<T>([](T x) { return negated(x); });
    case Fn::Relu: return loop_of<T>([](T x) { return max_of<T>(x, 0); });
    case Fn::Add: return loop_of<T>([](T a, T b) { return sum_of(a, b); });
    case Fn::Sub: return loop_of<T>([](T a, T b) { return sum_of(a, negated(b)); });
    case Fn::Mul: return loop_of<T>([](T a, T b) { return product_of(a, b); });
    case Fn::Min: return loop_of<T>([](T a, T b) { return min_of(a, b); });
    case Fn::Max: return loop_of<T>([](T a, T b) { return max_of(a, b); });
    case Fn::Equal: return loop_of<T>([](T a, T b) { return a == b; });
    case Fn::Less: return loop_of<T>([](T a, T b) { return a < b; });
    case Fn::LessEqual: return loop_of<T>([](T a, T b) { return a <= b; });
    case Fn::Select:
      return [](MapRun run) {
        for (int64_t i = 0; i < run.count; ++i) {
          static_cast<T*>(run.out)[i] = run.at<uint8_t>(0, i) != 0 ? run.at<T>(1, i) : run.at<T>(2, i);
        }
      };
    default:
      if constexpr (std::is_floating_point_v<T>) {
        return float_loop<T>(fn);
      } else {
        return integer_loop<T>(fn);
      }
  }
}

}  // namespace

Tensor map(Fn fn, const std::vector<Tensor>& operands, const TensorType& type) {
  const MapLoop loop = with_type(operands.back().dtype(), [&]<typename T>(T) { return typed_loop<T>(fn, type.dtype); });
  MODELC_ASSERT(loop != nullptr);

  std::vector<std::vector<int64_t>> strides;
  PerArray sizes{};
  for (const Tensor& operand : operands) {
    MODELC_ASSERT(operand.type().rank() == type.rank());
    sizes[strides.size()] = size_of(operand.dtype());
    strides.push_back(broadcast_strides(operand.shape()));
  }
  const std::vector<WalkAxis> axes = merged_axes(type.shape, strides);
  const int64_t result_size = size_of(type.dtype);
  Tensor result(type);
  for_runs(axes, [&](int64_t position, const PerArray& offsets, int64_t count) {
    MapRun run{.out = result.mutable_data() + position * result_size, .strides = axes.back().strides, .count = count};
    for (size_t i = 0; i < operands.size(); ++i) run.in[i] = operands[i].data<std::byte>() + offsets[i] * sizes[i];
    loop(run);
  });
  return result;
}

}  // namespace modelc::ir::eval
