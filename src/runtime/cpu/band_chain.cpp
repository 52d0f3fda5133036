#include "runtime/cpu/band_chain.h"

#include <chrono>
#include <cstring>

#include "artifact/manifest.h"
#include "runtime/cpu/float_mode.h"

namespace modelc::runtime::cpu {
namespace {

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

const artifact::Bands& bands_of(const BoundLaunch& launch) { return launch.bands.value(); }

// What the reader wants starts and ends anywhere in the writer's bands.
int64_t window_bytes(std::span<const BoundLaunch> launches, size_t writer) {
  constexpr int64_t kSpareBytes = int64_t{64} * 1024;  // so that a window of small bands seldom has to slide
  const artifact::Strip& read = bands_of(launches[writer + 1]).read.value();
  const artifact::Strip& written = bands_of(launches[writer]).written.value();
  const int64_t bytes = read.in_image(read.bytes) + 2 * written.in_image(written.step);
  return round_up(bytes, artifact::kAlignment) + kSpareBytes;
}

int64_t all_window_bytes(std::span<const BoundLaunch> launches) {
  int64_t bytes = artifact::kSlackBytes;
  for (size_t i = 0; i + 1 < launches.size(); ++i) bytes += window_bytes(launches, i);
  return bytes;
}

// A window starts on a boundary of its array, which keeps every element as aligned as it would be there.
int64_t aligned_down(int64_t offset) { return offset - offset % artifact::kAlignment; }

}  // namespace

bool BandChain::pays(std::span<const BoundLaunch> launches, int threads) {
  constexpr int64_t kLeastShareBytes = int64_t{512} * 1024;
  return std::ranges::any_of(launches.first(launches.size() - 1), [&](const BoundLaunch& launch) {
    const artifact::Bands& bands = bands_of(launch);
    return bands.part(bands.written.value(), launch.tasks / bands.tasks - 1).end >= threads * kLeastShareBytes;
  });
}

BandChain::BandChain(std::span<const BoundLaunch> launches, int threads)
    : launches_(launches), windows_(threads * all_window_bytes(launches)) {
  // Takes the page faults now, and not in the first step.
  std::memset(windows_.data(), 0, threads * all_window_bytes(launches));
  for (int thread = 0; thread < threads; ++thread) {
    std::byte* window = windows_.data() + thread * all_window_bytes(launches);
    for (size_t i = 0; i < launches.size(); ++i) {
      const int64_t bytes = i + 1 < launches.size() ? window_bytes(launches, i) : 0;
      links_.push_back({launches[i].arguments, window, bytes});
      window += bytes;
    }
  }
}

void BandChain::run(ThreadPool& pool, std::span<double> seconds) {
  is_timed_ = !seconds.empty();
  const std::chrono::steady_clock::time_point start =
      is_timed_ ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
  const auto run_tasks = [](const void* chain, ThreadPool::Share share) {
    (*static_cast<BandChain* const*>(chain))->run_share(share);
  };
  BandChain* const self = this;
  pool.run(launches_.back().tasks / bands_of(launches_.back()).tasks, run_tasks, static_cast<const void*>(&self));
  if (!is_timed_) return;

  const double elapsed = seconds_since(start);
  double busy = 0;
  for (const Link& link : links_) busy += link.seconds;
  std::ranges::fill(seconds, 0);
  for (size_t i = 0; i < links_.size(); ++i) {
    seconds[i % seconds.size()] += elapsed * std::exchange(links_[i].seconds, 0) / busy;
  }
}

void BandChain::run_share(ThreadPool::Share share) {
  const ScopedFloatMode mode(launches_.back().flush_denormals);
  for (size_t i = 0; i < launches_.size() && !share.resumes; ++i) link_of(share.thread, i).held = {};
  for (int32_t band = share.first; band < share.end; ++band) run_band(share.thread, launches_.size() - 1, band);
}

void BandChain::run_band(int thread, size_t launch, int64_t band) {
  const BoundLaunch& bound = launches_[launch];
  const artifact::Bands& bands = bands_of(bound);
  Link& link = link_of(thread, launch);
  // A kernel is given where the whole array would start.
  if (bands.read) {
    fill_window(thread, launch - 1, bands.part(*bands.read, band));
    const Link& source = link_of(thread, launch - 1);
    link.arguments[bands.read->argument] = source.window - source.held.begin;
  }
  if (bands.written) link.arguments[bands.written->argument] = link.window - link.held.begin;

  const std::chrono::steady_clock::time_point start =
      is_timed_ ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point();
  const auto first = static_cast<int32_t>(band * bands.tasks);
  bound.kernel(link.arguments.data(), first, first + bands.tasks, bound.scratch_of(thread, false));
  if (is_timed_) link.seconds += seconds_since(start);
}

// Within a share, what is wanted never moves back.
void BandChain::fill_window(int thread, size_t launch, artifact::ByteRange wanted) {
  const artifact::Bands& bands = bands_of(launches_[launch]);
  const artifact::Strip& written = bands.written.value();
  Link& link = link_of(thread, launch);
  if (wanted.end <= link.held.end || wanted.end == wanted.begin) return;
  if (wanted.begin >= link.held.end) {
    link.next_band = bands.writer_of(wanted.begin);
    link.held.begin = aligned_down(bands.part(written, link.next_band).begin);
  } else if (wanted.end + written.in_image(written.step) - link.held.begin > link.window_bytes) {
    const int64_t kept = aligned_down(wanted.begin);
    std::memmove(link.window, link.window + (kept - link.held.begin), link.held.end - kept);
    link.held.begin = kept;
  }
  while (link.held.end < wanted.end) {
    run_band(thread, launch, link.next_band);
    link.held.end = bands.part(written, link.next_band++).end;
  }
}

}  // namespace modelc::runtime::cpu
