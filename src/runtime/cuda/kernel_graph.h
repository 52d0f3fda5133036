// Loads a stage's kernels, and turns a chain of calls to them into a graph.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "artifact/manifest.h"
#include "runtime/cuda/device.h"

namespace modelc::runtime::cuda {

struct KernelCall {
  Handle function = nullptr;
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  bool may_start_early = false;  // it waits for the call before it by itself
  std::vector<Address> arguments{};
};

class StageCode {
 public:
  // Takes the machine code if it fits the device, and has the driver build the PTX otherwise.
  StageCode(Session& session, const artifact::Stage& stage, std::span<const std::byte> section);

  // Without its arguments.
  KernelCall call(const artifact::Launch& launch) const;

 private:
  std::map<std::string, Handle> modules_;  // by the name of each kernel
  bool overlaps_ = false;
};

// An executable graph, owned by the session. Every kernel's last argument is where it writes the time in nanoseconds at
// which its inputs were ready: the next 8 bytes from `stamps`, or nowhere if that is 0.
Handle capture_graph(Session& session, std::span<const KernelCall> calls, Address stamps);

}  // namespace modelc::runtime::cuda
