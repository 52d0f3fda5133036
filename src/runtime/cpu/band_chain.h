#pragma once

#include <span>
#include <vector>

#include "runtime/cpu/bound_launch.h"
#include "runtime/cpu/platform.h"
#include "runtime/cpu/thread_pool.h"

namespace modelc::runtime::cpu {

// Runs neighbouring launches as one, with the same results. Threads share out the bands of the last. For each, a thread
// runs those bands of the earlier launches that it needs, into windows of its own that slide down the image.
class BandChain {
 public:
  // Whether so many threads gain by it. Each computes again what lies at the edge of its share, and a small share stays
  // in its cache anyway.
  static bool pays(std::span<const BoundLaunch> launches, int threads);

  // All of `launches` but the last have Bands::written, and they outlive this.
  BandChain(std::span<const BoundLaunch> launches, int threads);

  // `seconds` is empty, or gets each launch's share of the time.
  void run(ThreadPool& pool, std::span<double> seconds);

 private:
  // What one thread knows of one launch.
  struct alignas(ThreadPool::kCacheLine) Link {
    std::vector<void*> arguments;
    std::byte* window = nullptr;
    int64_t window_bytes = 0;
    artifact::ByteRange held{};  // of the launch's result
    int64_t next_band = 0;       // which writes what follows that
    double seconds = 0;
  };

  void run_share(ThreadPool::Share share);
  void run_band(int thread, size_t launch, int64_t band);
  void fill_window(int thread, size_t launch, artifact::ByteRange wanted);
  Link& link_of(int thread, size_t launch) { return links_[thread * launches_.size() + launch]; }

  std::span<const BoundLaunch> launches_;
  std::vector<Link> links_;
  PageMemory windows_;
  bool is_timed_ = false;
};

}  // namespace modelc::runtime::cpu
