#include "runtime/cpu/cpu_executor.h"
#include "runtime/executor.h"

namespace modelc::runtime {

std::vector<Target> known_targets() { return {cpu::target()}; }

}  // namespace modelc::runtime
