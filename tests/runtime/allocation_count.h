#pragma once

#include <cstdint>

namespace modelc::test {

// Calls of operator new so far, on all threads.
int64_t allocation_count();

}  // namespace modelc::test
