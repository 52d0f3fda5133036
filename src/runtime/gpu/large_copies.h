#pragma once

#include <array>
#include <span>

#include "runtime/cpu/thread_pool.h"
#include "runtime/gpu/session.h"

namespace modelc::runtime::gpu {

// Moves ordinary host memory across the bus. A device can only reach pinned memory, and one core fills that several
// times slower than the bus empties it. So a few threads fill one piece while the piece before it is on its way.
// The methods need a Session::Scope.
class LargeCopies {
 public:
  // `threads` is as Options::threads.
  LargeCopies(Session& session, int threads);

  // Has read all of `from` when it returns, and leaves the last piece on the session's queue.
  void start_to_device(Address to, std::span<const std::byte> from);
  void to_host(std::span<std::byte> to, Address from);

 private:
  std::span<std::byte> next_piece(size_t bytes_left);

  Session& session_;
  std::array<Session::Mapped, 2> pieces_;
  size_t turn_ = 0;
  cpu::ThreadPool pool_;
};

}  // namespace modelc::runtime::gpu
