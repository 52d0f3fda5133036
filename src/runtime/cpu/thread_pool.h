#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "runtime/cpu/platform.h"

namespace modelc::runtime::cpu {

// Runs the tasks of one launch after another on the calling thread and persistent workers.
//
// Each thread starts on its own contiguous range, the same one whenever the count is the same, so that caches stay warm
// from one kernel to the next; then it steals. The caller waits only for tasks that a worker has already claimed, so a
// worker that gets no core costs nothing. For the same reason a forked child, which has no workers, can still run
// launches.
class ThreadPool {
 public:
  static constexpr size_t kCacheLine = 128;  // x86 fetches lines in pairs

  struct Share {
    int32_t first = 0;
    int32_t end = 0;
    int thread = 0;        // 0 for the caller, and less than size()
    bool resumes = false;  // the thread's last share, of this same run(), ended at `first`
  };
  using Function = void (*)(const void* context, Share share);

  // `threads` counts the caller. Throws ResourceError if they cannot be started. Workers take no signals.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(lanes_.size()); }

  // Returns when all tasks are done. One task runs on the caller, and wakes no one.
  void run(int32_t tasks, Function function, const void* context);

  // After a run(), workers spin for the next. This tells them that none is coming soon, so they sleep.
  void rest() { resting_.store(true, std::memory_order_relaxed); }

 private:
  struct alignas(kCacheLine) Lane {
    // The unclaimed tasks: first in the low half, end in the high half. The owner takes from the front, and thieves
    // from the back.
    std::atomic<uint64_t> range = 0;
    std::atomic<uint32_t> asleep = 0;
  };

  void work(int thread);
  bool wait_for_tasks(Lane& lane);
  void help(int thread);
  uint32_t drain(Lane& lane, int thread);  // runs tasks until the lane has none unclaimed, and counts them
  void finish(uint32_t tasks);
  void wait_until_finished();
  void stop();

  std::vector<Lane> lanes_;
  std::vector<std::thread> workers_;
  std::vector<Waker> wakers_;  // for each worker
  pid_t process_ = getpid();   // the one that has the workers

  // A worker reads these two only while it holds a claim, which keeps the launch from ending.
  alignas(kCacheLine) Function function_ = nullptr;
  const void* context_ = nullptr;

  alignas(kCacheLine) std::atomic<uint32_t> unfinished_ = 0;
  std::atomic<bool> caller_asleep_ = false;

  alignas(kCacheLine) std::atomic<bool> resting_ = true;
  std::atomic<bool> stopping_ = false;
};

}  // namespace modelc::runtime::cpu
