#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "base/cpu_features.h"

namespace modelc {

void parallel_for(int64_t count, const std::function<void(int64_t)>& body) {
  if (count <= 1) {
    if (count == 1) body(0);
    return;
  }
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr first_failure;
  const auto work = [&] {
    try {
      for (int64_t i = next++; i < count && !failed; i = next++) body(i);
    } catch (...) {
      if (!failed.exchange(true)) first_failure = std::current_exception();
    }
  };

  // Counted once: reading the cgroup's files costs more than a small loop.
  static const int cores = available_cores();
  const auto helper_count = static_cast<size_t>(std::min<int64_t>(cores, count) - 1);
  std::vector<std::thread> helpers;
  helpers.reserve(helper_count);
  while (helpers.size() < helper_count) {
    try {
      helpers.emplace_back(work);
    } catch (const std::system_error&) {
      break;  // the threads that did start do all the work
    }
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace modelc
