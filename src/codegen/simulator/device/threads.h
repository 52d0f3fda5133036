// A GPU's threads as fibers on one core. A task is a cluster of blocks, which is usually one block.
//
// A thread runs until it must wait. Its wave then goes on for as long as it can, and after that its block. So each gets
// as far ahead of the others as a GPU would ever let it, and a missing barrier gives a wrong result. Every other task
// runs its threads in reverse order. kThreadBytes and kGuardBytes are printed before this file.

extern "C" int dprintf(int, const char*, ...);

namespace simulator {

constexpr u32 kLanes = 32, kMostThreads = 1024;

// What memory holds where a GPU's would hold anything. It is NaN as a float and as a half.
constexpr u8 kUnknown = 0xff;

struct Number {
  u32 x;
};

struct Meeting {
  u32 arrived, held;

  // Gives the value that `held` has once all `members` have arrived.
  u32 arrive(u32 members) {
    if (++arrived < members) return held + 1;
    arrived = 0;
    return ++held;
  }
};

// Work that a thread has started in the background, in numbered groups. It is done only when the thread waits for it.
template <u32 Most>
struct Background {
  u32 first, end, groups;
  bool is_fenced;
  struct Work {
    void* to;
    u64 from[2];
    u32 size, group;
  } work[Most];
};

struct Wave {
  Meeting meeting;
  void (*instruction)(void* const*);
  void* operands[kLanes];
};

struct Block {
  Number number;
  u8* memory;
  u32 ended, members;  // the second are the threads that its barriers wait for
  Meeting meeting;
  Wave waves[kMostThreads / kLanes];
};

struct Launch {
  const char* name;
  void (*kernel)(void* const* arguments);
  u32 threads, shared_bytes, cluster;
};

struct Task {
  const Launch& launch;
  void* const* arguments;
  Block* blocks;
  u8* threads;
  Meeting meeting;
  void* caller;
};

// It lies above its own stack.
struct alignas(64) Thread {
  void* stack;
  const Meeting* awaited;
  u32 turn, turn_in_cluster;
  u32 slot;  // its place in the order of running
  Number number;
  Wave* wave;
  Block* block;
  Task* task;
  Background<64> products;
  Background<256> copies;
  Background<16> bulk_copies;

  bool can_run() const { return awaited->held >= turn; }
  u64& end_of_stack() { return *(u64*)((u8*)(this + 1) - kThreadBytes); }
};

inline thread_local Thread* running;

// What would hang or stop a GPU. A kernel on the CPU has no way to return an error.
[[noreturn]] inline void fault(const char* what) {
  dprintf(2, "modelc: the simulated GPU stopped in %s, block %u, thread %u: %s\n", running->task->launch.name,
          running->block->number.x, running->number.x, what);
  __builtin_abort();
}

inline Thread& thread_in(const Task& task, u32 slot) {
  return ((Thread*)(task.threads + (slot + 1) * kThreadBytes))[-1];
}

// The next one that can run among the `count` threads around this one.
inline Thread* next_among(const Thread& self, u32 count) {
  const u32 first = self.slot - self.slot % count;
  for (u32 step = 1, slot = self.slot; step < count; ++step) {
    slot = slot + 1 < first + count ? slot + 1 : first;
    if (Thread& other = thread_in(*self.task, slot); other.can_run()) return &other;
  }
  return nullptr;
}

// Returns to the task's caller when no thread can run.
__attribute__((noinline)) inline void wait_for(const Meeting& meeting, u32 turn) {
  if (meeting.held >= turn) return;
  Thread& self = *running;
  self.awaited = &meeting;
  self.turn = turn;
  const Launch& launch = self.task->launch;
  Thread* next = next_among(self, kLanes);
  if (!next) next = next_among(self, launch.threads);
  if (!next) next = next_among(self, launch.threads * launch.cluster);
  if (next) running = next;
  switch_stack(&self.stack, next ? next->stack : self.task->caller);
}

// Once all lanes have come, `instruction` gets the operands of each.
__attribute__((noinline)) inline void in_wave(void (*instruction)(void* const* lanes), void* operands) {
  Wave& wave = *running->wave;
  if (wave.meeting.arrived > 0 && wave.instruction != instruction)
    fault("a wave's lanes are at different instructions");
  wave.instruction = instruction;
  wave.operands[running->number.x % kLanes] = operands;
  if (wave.meeting.arrived == kLanes - 1) instruction(wave.operands);
  wait_for(wave.meeting, wave.meeting.arrive(kLanes));
}

inline void check_in_shared(const void* pointer, u32 bytes, u32 alignment) {
  const u64 offset = (const u8*)pointer - running->block->memory, size = running->task->launch.shared_bytes;
  if (offset > size || bytes > size - offset) fault("an address is outside the block's shared memory");
  if (offset % alignment != 0) fault("an address is misaligned");
}

template <u32 Most>
auto& start(Background<Most>& background, void* to, u64 first, u64 second, u32 size) {
  if (background.end - background.first == Most) fault("a thread has started more than the simulator has room for");
  return background.work[background.end++ % Most] = {to, {first, second}, size, background.groups};
}

// The oldest work that is in none of the latest `pending` groups, which it removes.
template <u32 Most>
const auto* take_due(Background<Most>& background, u32 pending) {
  const bool is_due = background.first != background.end &&
                      background.work[background.first % Most].group + pending < background.groups;
  return is_due ? &background.work[background.first++ % Most] : nullptr;
}

inline constexpr Meeting kNeverHeld{};
constexpr u64 kEndOfStack = 0x5afe5afe5afe5afe;

inline void run_thread() {
  Thread& self = *running;
  const Launch& launch = self.task->launch;
  launch.kernel(self.task->arguments);
  if (self.end_of_stack() != kEndOfStack) fault("a thread needs a larger stack than the simulator gives it");
  if (++self.block->ended == launch.threads) {
    for (u32 i = 0; i < kGuardBytes; ++i) {
      if (self.block->memory[launch.shared_bytes + i] != kUnknown) fault("the block wrote past its shared memory");
    }
    if (launch.cluster > 1) __builtin_memset(self.block->memory, kUnknown, launch.shared_bytes);
  }
  wait_for(kNeverHeld, 1);
}

// `scratch` has the threads, and then each block's shared memory. That is aligned to kGuardBytes, and as many follow
// it.
inline void run_task(const Launch& launch, void* const* arguments, u32 number, u8* scratch) {
  const u32 count = launch.cluster * launch.threads;
  Block blocks[launch.cluster];
  Task task{launch, arguments, blocks, scratch};
  u8* memory = scratch + count * kThreadBytes;
  for (u32 rank = 0; rank < launch.cluster; ++rank) {
    Block& block = blocks[rank];
    block.number = {number * launch.cluster + rank};
    block.memory = memory + -(u64)memory % kGuardBytes;
    block.ended = 0;
    block.members = launch.threads;
    block.meeting = {};
    for (Wave& wave : block.waves) wave.meeting = {};
    memory = block.memory + launch.shared_bytes + kGuardBytes;
    __builtin_memset(block.memory, kUnknown, memory - block.memory);
  }
  for (u32 slot = 0; slot < count; ++slot) {
    const u32 place = number % 2 ? count - 1 - slot : slot;
    Thread& thread = thread_in(task, slot);
    thread.stack = new_stack(&thread, run_thread);
    thread.awaited = &kNeverHeld;
    thread.turn = thread.turn_in_cluster = 0;
    thread.slot = slot;
    thread.number = {place % launch.threads};
    thread.block = &blocks[place / launch.threads];
    thread.wave = &thread.block->waves[thread.number.x / kLanes];
    thread.task = &task;
    __builtin_memset(&thread.products, 0, __builtin_offsetof(decltype(thread.products), work));
    __builtin_memset(&thread.copies, 0, __builtin_offsetof(decltype(thread.copies), work));
    __builtin_memset(&thread.bulk_copies, 0, __builtin_offsetof(decltype(thread.bulk_copies), work));
    thread.end_of_stack() = kEndOfStack;
  }
  running = &thread_in(task, 0);
  switch_stack(&task.caller, running->stack);
  for (u32 slot = 0; slot < count; ++slot) {
    running = &thread_in(task, slot);
    if (running->awaited != &kNeverHeld) fault("it waits for a thread that never comes");
  }
}

}  // namespace simulator
