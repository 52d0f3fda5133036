#pragma once

#include <cstdint>
#include <functional>

namespace modelc {

// Calls body(0) ... body(count - 1) on the available cores, and rethrows the first exception. It starts threads, so
// it is for the compiler, not for a step.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

}  // namespace modelc
