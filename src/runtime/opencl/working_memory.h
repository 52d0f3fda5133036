#pragma once

#include <vector>

#include "runtime/executor.h"
#include "runtime/opencl/session.h"

namespace modelc::runtime::opencl {

// One allocation on the device holds the arena and then every named buffer. Page-locked host memory mirrors the
// buffers, with all that the caller gives for a step side by side, so that it crosses in one copy.
class WorkingMemory {
 public:
  // Bytes from the first buffer's start.
  struct Range {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  WorkingMemory(const Session& session, const artifact::Manifest& manifest, const Assignment& assignment);
  WorkingMemory(const WorkingMemory&) = delete;
  WorkingMemory& operator=(const WorkingMemory&) = delete;
  ~WorkingMemory();

  cl_mem on_device() const { return device_.get(); }
  int64_t device_offset(size_t buffer) const { return arena_bytes_ + places_[buffer].offset; }
  std::span<std::byte> on_host(size_t buffer) const { return mirror_of(places_[buffer]); }

  Range range_of(size_t buffer) const { return places_[buffer]; }
  // The fewest ranges that hold these buffers and no other.
  std::vector<Range> ranges_of(std::span<const size_t> buffers) const;

  void enqueue_upload(cl_command_queue queue, std::span<const Range> ranges) const;
  void enqueue_download(cl_command_queue queue, std::span<const Range> ranges) const;

  // Of the buffers and their mirror.
  void zero() const;

 private:
  std::span<std::byte> mirror_of(Range range) const {
    return {mirror_ + range.offset, static_cast<size_t>(range.bytes)};
  }

  const Session& session_;
  int64_t arena_bytes_ = 0;
  int64_t buffer_bytes_ = 0;
  std::vector<Range> places_;  // by buffer
  Owned<cl_mem> device_;
  Owned<cl_mem> host_;
  std::byte* mirror_ = nullptr;
};

}  // namespace modelc::runtime::opencl
