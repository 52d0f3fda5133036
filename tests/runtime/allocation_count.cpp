#include "runtime/allocation_count.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> allocations_so_far = 0;

}  // namespace

int64_t modelc::test::allocation_count() { return allocations_so_far; }

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations_so_far;
  return std::malloc(size > 0 ? size : 1);
}

void* operator new(size_t size) {
  void* const memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
