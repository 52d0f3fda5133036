#include "codegen/gpu/early_addresses.h"

#include "base/error.h"

namespace modelc::codegen::gpu {

void prepare_address(const Context& context, const Pointer& pointer, Index position) {
  if (!context.early.has_wait) return;
  for (const std::string& name : position.variables()) {
    if (name != kBlock && name != kThread) position = position.substitute(name, 0);
  }
  const std::string hint = fmt::format("compute_here({} + ({}));\n", pointer.name, position.text());
  if (context.early.addresses.find(hint) == std::string::npos) context.early.addresses += hint;
}

}  // namespace modelc::codegen::gpu
