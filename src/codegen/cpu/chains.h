// Finds the neighbouring kernels whose large results can pass from one to the next band by band, as artifact/bands.h
// describes.
#pragma once

#include <map>

#include "artifact/bands.h"
#include "codegen/cpu/plan.h"

namespace modelc::codegen::cpu {

struct Link {
  artifact::Bands bands;  // whose strips lack their arguments
  ir::Value source = 0;   // what `bands.read` is of
};

struct Chains {
  std::map<ir::Value, Link> links;        // by each member's root; it must be planned with `is_chained`
  std::map<ir::Value, size_t> last_uses;  // a chain may read its inputs until the level of its last member
};

Chains find_chains(const Fusion& fusion, const Schedule& schedule, const Isa& isa, Precision precision);

}  // namespace modelc::codegen::cpu
