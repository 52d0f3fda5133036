// What a GPU's kernel template is given, and what it gives back.
#pragma once

#include <map>
#include <string>

#include "codegen/compiled_stage.h"
#include "codegen/gpu/machine.h"
#include "codegen/gpu/widths.h"
#include "codegen/print/index.h"
#include "codegen/print/signature.h"

namespace modelc::codegen::gpu {

// Loads that a thread issues at its start. A small kernel's time is mostly the latency of its loads, and these overlap.
struct EarlyLoads {
  bool has_wait = false;  // the blocks start while the launch before still runs
  std::string constants;  // before the kernel waits for its inputs
  std::string addresses;  // as early_addresses.h describes
  std::string values;     // right after the wait
  std::map<std::string, std::string> names;
  int64_t registers = 0;
};

struct Context {
  const Machine& machine;
  Precision precision;
  Signature& signature;
  const Group& group;
  EarlyLoads& early;

  const ir::Graph& graph() const { return signature.graph(); }
  KernelScope scope(size_t kernel) const { return {signature, group[kernel]}; }
  KernelScope last() const { return {signature, group.back()}; }
  // For some of the group's kernels, in the same function.
  Context of(const Group& part) const { return {machine, precision, signature, part, early}; }
};

// What one block does. It may use `block`, `thread` and the bytes at `shared`.
struct BlockCode {
  std::string body;
  std::string start{};  // comes first, and may read only weights
};

constexpr const char* kBlock = "block";
constexpr const char* kThread = "thread";
constexpr const char* kElement = "el";  // of a vector

inline Index thread_index() { return Index::variable(kThread, kThreads); }
inline Index wave_index(const Machine& machine) { return thread_index() / machine.wave_size; }
inline Index block_index(int64_t count) { return Index::variable(kBlock, count); }
inline Coordinates block_coordinates(const Shape& grid) { return unflatten(block_index(element_count(grid)), grid); }
inline Index element_index(int64_t width) { return Index::variable(kElement, width); }

}  // namespace modelc::codegen::gpu
