#pragma once

#include <vector>

#include "runtime/frame.h"
#include "runtime/opencl/session.h"

namespace modelc::runtime::opencl {

// Gets the caller's frames to where kernels can read them.
class FrameMemory {
 public:
  struct Place {
    cl_mem memory = nullptr;
    cl_uint offset = 0;
  };

  FrameMemory(const Session& session, size_t cameras) : session_(session), copies_(cameras) {}

  // A driver that shares the host's memory reads frames from there in place. Memory that it refuses is copied from.
  void add(std::span<const std::byte> memory);
  void remove(std::span<const std::byte> memory);

  // Allocates only for a frame that is not registered, and is larger than that camera's earlier ones.
  Place enqueue(cl_command_queue queue, size_t camera, const Frame& frame);

 private:
  struct Registered {
    std::span<const std::byte> host;
    Owned<cl_mem> memory;
  };
  struct Copy {
    size_t bytes = 0;
    Owned<cl_mem> memory;
  };

  const Session& session_;
  std::vector<Registered> registered_;
  std::vector<Copy> copies_;  // by camera
};

}  // namespace modelc::runtime::opencl
