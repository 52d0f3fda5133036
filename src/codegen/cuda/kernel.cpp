#include "codegen/cuda/kernel.h"

#include <numeric>

#include "base/error.h"

namespace modelc::codegen::cuda {

Index Bounds::clamp(const Index& index, int64_t extent) {
  MODELC_ASSERT(!index.depends_on(kElement));
  const bool may_be_negative = index.min() < 0;
  if (!may_be_negative && index.max() < extent) return index;
  const std::string clamped = fmt::format("{}({}, {})", may_be_negative ? "within" : "least", index.text(), extent - 1);
  condition_ += fmt::format(fmt::runtime(may_be_negative ? "{}(u32)({}) < {}" : "{}{} < {}"),
                            condition_.empty() ? "" : " && ", index.text(), extent);
  return Index::variable(clamped, extent);
}

int64_t widest_vector(int64_t extent, int64_t most) { return std::gcd(extent, most); }

}  // namespace modelc::codegen::cuda
