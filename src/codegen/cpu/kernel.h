// What the CPU's kernel templates are given.
#pragma once

#include <algorithm>
#include <string>

#include "codegen/compiled_stage.h"
#include "codegen/cpu/isa.h"
#include "codegen/print/function_table.h"
#include "codegen/print/index.h"
#include "codegen/print/signature.h"

namespace modelc::codegen::cpu {

// Hands out parts of the calling thread's scratch memory.
class Scratch {
 public:
  // An `f32*` expression for `floats` floats, aligned for vectors and followed by room to read past them.
  std::string allocate(int64_t floats) {
    const int64_t offset = bytes_ / 4;
    bytes_ += round_up(floats * 4, artifact::kAlignment) + artifact::kSlackBytes;
    return "(scratch + " + std::to_string(offset) + ")";
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = artifact::kAlignment;  // the first byte is the runtime's
};

// Of the names of functions that are built into each of their callers.
constexpr std::string_view kInlinePrefix = "inlined";

// A kernel on a processor, which is all that planning needs.
struct Site : KernelScope {
  const Isa& isa;
  Precision precision;
  bool is_chained = false;  // its bands take turns with a neighbour's, and share the cache with them

  // For a convolution that would take `lines` lines of its result at once.
  int64_t band_lines(int64_t lines) const {
    constexpr int64_t kChainedElements = int64_t{24} * 1024;  // measured on Zen 4
    const Shape& image = operand_shape(0);
    const Shape& result = anchor().type.shape;
    const int64_t line = std::max(window_down().stride * image[2] * image[3], result[2] * result[3]);
    const int64_t shared_lines = window_down().reach() - window_down().stride;
    return is_chained ? std::min(lines, std::max(ceil_div(kChainedElements, line), shared_lines)) : lines;
  }
};

// A template's print_task() gives statements that do the task which the `idx` variable `task` names. A thread runs the
// tasks from `first` on in turn, with its own memory at `scratch`. The split into tasks never depends on the number of
// threads, so results do not either.
struct Context : Site {
  FunctionTable& functions;
  Scratch& scratch;
};

inline Coordinates task_coordinates(const Shape& grid, int64_t ahead = 0) {
  return unflatten(Index::variable("task", element_count(grid)) + ahead, grid);
}

// Whether a task has to copy its block into scratch memory. It is number `part` of the neighbouring tasks that share
// the block, and the runtime says whether the one before it ran here.
inline std::string needs_copy(const Index& part) {
  return "(" + part.text() + " == 0 || (task == first && *(const u8*)scratch == 0))";
}

// Items that share nothing, dealt to tasks.
struct Items {
  int64_t items = 0;
  int64_t per_task = 1;

  int64_t tasks() const { return ceil_div(items, per_task); }
  std::string text() const { return std::to_string(per_task) + " items a task"; }
};

// For items of about `cycles` each. A task of a few microseconds is long enough to hide the cost of claiming it.
inline Items deal_items(int64_t items, int64_t cycles) {
  constexpr int64_t kTaskCycles = 12000;
  constexpr int64_t kMaxTasks = 256;
  const int64_t tasks = std::clamp<int64_t>(items / ceil_div(kTaskCycles, std::max<int64_t>(cycles, 1)), 1, kMaxTasks);
  return {items, ceil_div(items, tasks)};
}

}  // namespace modelc::codegen::cpu
