#include "runtime/opencl/working_memory.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace modelc::runtime::opencl {
namespace {

// For the widest vector that kernels load, with room to spare.
constexpr int64_t kBufferAlignment = 128;

std::set<std::string> given_for_each_step(const artifact::Interface& interface) {
  std::set<std::string> names;
  for (const artifact::FramePort& frame : interface.frames) names.insert({frame.layout_buffer, frame.matrix_buffer});
  for (const artifact::Port& port : interface.inputs) {
    if (!port.optional) names.insert(port.buffer);
  }
  return names;
}

}  // namespace

WorkingMemory::WorkingMemory(const Session& session, const artifact::Manifest& manifest, const Assignment& assignment)
    : session_(session), places_(manifest.buffers.size()) {
  for (const size_t stage : assignment.stages) {
    arena_bytes_ = std::max(arena_bytes_, round_up(manifest.stages[stage].arena_bytes, kBufferAlignment));
  }
  const std::set<std::string> given = given_for_each_step(manifest.interface);
  std::vector<size_t> order = assignment.buffers;
  std::stable_partition(order.begin(), order.end(), [&](size_t i) { return given.contains(manifest.buffers[i].name); });
  for (const size_t buffer : order) {
    places_[buffer] = {buffer_bytes_, manifest.buffers[buffer].type.bytes()};
    buffer_bytes_ += round_up(places_[buffer].bytes, kBufferAlignment);
  }
  buffer_bytes_ = std::max(buffer_bytes_, kBufferAlignment);

  device_ = session.make_buffer(CL_MEM_READ_WRITE, arena_bytes_ + buffer_bytes_);
  host_ = session.make_buffer(CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, buffer_bytes_);
  cl_int status = CL_SUCCESS;
  mirror_ = static_cast<std::byte*>(
      api().clEnqueueMapBuffer(session.queue(), host_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               static_cast<size_t>(buffer_bytes_), 0, nullptr, nullptr, &status));
  check(status, "map host memory");
}

WorkingMemory::~WorkingMemory() {
  api().clEnqueueUnmapMemObject(session_.queue(), host_.get(), mirror_, 0, nullptr, nullptr);
  api().clFinish(session_.queue());
}

std::vector<WorkingMemory::Range> WorkingMemory::ranges_of(std::span<const size_t> buffers) const {
  std::vector<Range> places;
  for (const size_t buffer : buffers) {
    if (places_[buffer].bytes > 0) places.push_back(places_[buffer]);
  }
  std::ranges::sort(places, {}, &Range::offset);
  std::vector<Range> ranges;
  for (const Range& place : places) {
    if (ranges.empty() || ranges.back().offset + round_up(ranges.back().bytes, kBufferAlignment) != place.offset) {
      ranges.push_back(place);
    }
    ranges.back().bytes = place.offset + place.bytes - ranges.back().offset;
  }
  return ranges;
}

void WorkingMemory::enqueue_upload(cl_command_queue queue, std::span<const Range> ranges) const {
  for (const Range& range : ranges) enqueue_write(queue, on_device(), arena_bytes_ + range.offset, mirror_of(range));
}

void WorkingMemory::enqueue_download(cl_command_queue queue, std::span<const Range> ranges) const {
  for (const Range& range : ranges) {
    if (range.bytes == 0) continue;
    check(api().clEnqueueReadBuffer(queue, on_device(), CL_FALSE, static_cast<size_t>(arena_bytes_ + range.offset),
                                    static_cast<size_t>(range.bytes), mirror_ + range.offset, 0, nullptr, nullptr),
          "copy from the device");
  }
}

void WorkingMemory::zero() const {
  const Range all{0, buffer_bytes_};
  std::ranges::fill(mirror_of(all), std::byte{0});
  run_to_end(session_.queue(), [&] { enqueue_upload(session_.queue(), {&all, 1}); });
}

}  // namespace modelc::runtime::opencl
