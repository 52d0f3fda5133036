#include "codegen/print/signature.h"

#include <algorithm>

#include "base/error.h"
#include "graph/constants.h"

namespace modelc::codegen {

Pointer Signature::pointer_to(ir::Value value) {
  if (const auto known = pointers_.find(value); known != pointers_.end()) return known->second;
  if (fusion_.stored[value]) {
    return pointers_[value] = add_parameter(schedule_.locations.at(value), value == result_);
  }
  const TensorType& type = graph()[value].type;
  const auto fill = [graph = fusion_.graph, value](std::span<std::byte> out) {
    const Tensor elements = ir::constant_value(*graph, value).widened();
    std::copy(elements.bytes().begin(), elements.bytes().end(), out.begin());
  };
  return pointers_[value] = packed(value, "dense", type.dtype, type.elements(), fill);
}

std::string Signature::map_of(ir::Value value, int64_t columns) {
  const Pointer pointer = add_parameter(schedule_.locations.at(value), false);
  parameters_.back().mapped = {graph()[value].type.elements() / columns, columns};
  return pointer.name;
}

Pointer Signature::packed(ir::Value value, const std::string& layout, DType dtype, int64_t elements,
                          Weights::Fill fill) {
  const std::string key = fmt::format("{} {}", name_of(dtype), layout);
  return add_parameter({weights_.place(value, key, elements * size_of(dtype), std::move(fill)), dtype}, false);
}

Pointer Signature::add_parameter(const Location& location, bool written) {
  const std::string name = written ? "out" : fmt::format("in{}", parameters_.size());
  parameters_.push_back({{name, location.dtype, location.image_width}, written, location.argument});
  return parameters_.back().pointer;
}

}  // namespace modelc::codegen
