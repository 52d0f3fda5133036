#include "runtime/gpu/large_copies.h"

#include <algorithm>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "base/cpu_features.h"
#include "base/tensor.h"

namespace modelc::runtime::gpu {
namespace {

// A piece takes PCIe 5 about 80 µs, against the few that starting it does. A core copies 3 to 5 GB/s, and that bus 55.
constexpr int64_t kPieceBytes = int64_t{4} << 20;
constexpr int kMostCopyingThreads = 12;  // 16 were no faster on a Xeon beside an H100
constexpr size_t kBytesInTask = size_t{128} << 10;

// For memory that the bus reads next, and that no core does. Beside an H100, a step with 100 MB of input takes a third
// less time than with memcpy, which leaves a task's lines in its core's cache. `to` is aligned to 16 bytes.
void copy_past_caches(std::span<const std::byte> from, std::byte* to) {
  size_t done = 0;
#ifdef __x86_64__
  constexpr size_t kLine = 64;
  constexpr size_t kPage = 4096;
  constexpr size_t kGroup = 4 * kPage;  // the prefetcher stops at a page's end, so several are read side by side
  for (; done + kGroup <= from.size(); done += kGroup) {
    for (size_t in_page = 0; in_page < kPage; in_page += kLine) {
      for (size_t line = done + in_page; line < done + kGroup; line += kPage) {
        for (size_t at = line; at < line + kLine; at += sizeof(__m128i)) {
          const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at]));
          _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), bytes);
        }
      }
    }
  }
  _mm_sfence();
#endif
  copy_bytes(from.subspan(done), to + done);
}

struct HostCopy {
  decltype(&copy_bytes) copy = nullptr;
  std::span<const std::byte> from;
  std::byte* to = nullptr;
};

void copy_share(const void* context, cpu::ThreadPool::Share share) {
  const auto& [copy, from, to] = *static_cast<const HostCopy*>(context);
  const size_t first = share.first * kBytesInTask;
  copy(from.subspan(first, std::min(from.size(), share.end * kBytesInTask) - first), to + first);
}

void run_on_threads(cpu::ThreadPool& pool, const HostCopy& copy) {
  pool.run(static_cast<int32_t>(ceil_div(std::ssize(copy.from), kBytesInTask)), copy_share, &copy);
}

}  // namespace

LargeCopies::LargeCopies(Session& session, int threads)
    : session_(session),
      pieces_{session.allocate_mapped(kPieceBytes), session.allocate_mapped(kPieceBytes)},
      pool_(std::min(kMostCopyingThreads, threads > 0 ? threads : available_cores())) {}

// Only one piece is ever on its way, so the other is free.
void LargeCopies::start_to_device(Address to, std::span<const std::byte> from) {
  for (size_t done = 0; done < from.size();) {
    const std::span<std::byte> piece = next_piece(from.size() - done);
    run_on_threads(pool_, {copy_past_caches, from.subspan(done, piece.size()), piece.data()});
    session_.synchronize();
    session_.start_copy_to_device(to + done, piece);
    done += piece.size();
  }
  pool_.rest();
}

void LargeCopies::to_host(std::span<std::byte> to, Address from) {
  std::span<std::byte> arrived;
  for (size_t done = 0; done < to.size() || !arrived.empty();) {
    const std::span<std::byte> piece = next_piece(to.size() - done);
    if (!piece.empty()) session_.start_copy_to_host(piece, from + done);
    run_on_threads(pool_, {copy_bytes, arrived, to.data() + done - arrived.size()});
    session_.synchronize();
    arrived = piece;
    done += piece.size();
  }
  pool_.rest();
}

std::span<std::byte> LargeCopies::next_piece(size_t bytes_left) {
  turn_ = 1 - turn_;
  return pieces_[turn_].host.first(std::min<size_t>(bytes_left, kPieceBytes));
}

}  // namespace modelc::runtime::gpu
