#include "codegen/plan/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/half.h"
#include "graph/constants.h"
#include "graph/evaluator.h"

namespace modelc::codegen {

artifact::Argument Weights::place(ir::Value value, const std::string& layout, int64_t bytes, Fill fill) {
  const auto [entry, is_new] = offsets_.try_emplace({value, layout}, round_up(end(), alignment_));
  if (is_new) pieces_.push_back({entry->second, bytes, std::move(fill)});
  return {artifact::Argument::Space::Weights, "", entry->second};
}

bool is_exact_in_half(const ir::Graph& graph, ir::Value value) {
  return ir::constant_storage(graph, value).dtype() == DType::F16;
}

bool fits_in_half(const ir::Graph& graph, ir::Value value) {
  if (is_exact_in_half(graph, value)) return true;
  if (graph.float32_values.contains(value)) return false;
  const Tensor weights = ir::constant_storage(graph, value).widened();
  return std::none_of(weights.data<float>(), weights.data<float>() + weights.elements(),
                      [](float weight) { return std::isfinite(weight) && std::abs(weight) > kLargestHalf; });
}

bool looks_trained(const ir::Graph& graph, ir::Value value) {
  constexpr size_t kMany = 100;
  if (!ir::is_constant(graph, value)) return false;
  const Tensor& weights = ir::constant_storage(graph, value);
  std::set<uint64_t> seen;
  for (int64_t i = 0, count = weights.elements(); i < count && seen.size() < kMany; ++i) {
    seen.insert(std::bit_cast<uint64_t>(weights.double_at(i)));
  }
  return seen.size() == kMany;
}

Tensor float_constant(const ir::Graph& graph, ir::Value value, DType dtype) {
  Tensor stored = ir::constant_value(graph, value);
  if (stored.dtype() == dtype) return stored;
  Tensor wide = is_float(stored.dtype()) ? stored.widened()
                                         : ir::evaluate(ir::Map{ir::Fn::Cast}, {stored}, {DType::F32, stored.shape()});
  if (dtype == DType::F32) return wide;
  Tensor narrow({DType::F16, wide.shape()});
  std::transform(wide.data<float>(), wide.data<float>() + wide.elements(), narrow.mutable_data<uint16_t>(),
                 float_to_half);
  return narrow;
}

}  // namespace modelc::codegen
