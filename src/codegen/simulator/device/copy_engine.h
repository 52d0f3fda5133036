// cuda/device/barriers.h and copy_engine.h. A copy's old bytes are gone as soon as it starts, and the new ones arrive
// when its phase ends.

#define __grid_constant__

struct MatrixMap {
  const f16* first;
  i32 rows, columns;
};

struct Barrier {
  static constexpr u32 kMostCopies = 3;

  simulator::Meeting meeting;
  u16 members, copies;
  i32 missing_bytes;
  struct Copy {
    MatrixMap from;  // without rows, unless it is a tile
    u32 offset, bytes;
    i32 row, column;
  } copy[kMostCopies];
};

namespace simulator {

constexpr i32 kMappedRows = 128, kMappedColumns = 64;

inline u8* memory_of(int rank) { return (u8*)in_block((const f32*)shared, rank); }

inline Barrier& barrier_in(u8* memory, const Barrier* own) {
  check_in_shared(own, sizeof(Barrier), alignof(Barrier));
  Barrier& barrier = *(Barrier*)(memory + ((const u8*)own - shared));
  if (barrier.members == (kUnknown << 8 | kUnknown)) fault("a barrier has not been started, or its block has ended");
  return barrier;
}

inline void deliver(const Barrier::Copy& copy, u8* memory) {
  const MatrixMap& map = copy.from;
  if (map.rows == 0) return (void)__builtin_memcpy(memory + copy.offset, map.first, copy.bytes);
  for (i32 line = 0; line < kMappedRows; ++line) {
    for (i32 term = 0; term < kMappedColumns; ++term) {
      const i64 row = copy.row + line, column = copy.column + term;
      ((f16*)(memory + copy.offset))[line * kMappedColumns + (term ^ line % 8 * 8)] =
          row < map.rows && column < map.columns ? map.first[row * map.columns + column] : f16{};
    }
  }
}

inline void end_phase_if_due(Barrier& barrier, u8* memory) {
  if (barrier.meeting.arrived > barrier.members) fault("more threads arrive at a barrier than it has members");
  if (barrier.meeting.arrived < barrier.members || barrier.missing_bytes != 0) return;
  for (u32 i = 0; i < barrier.copies; ++i) deliver(barrier.copy[i], memory);
  barrier = {{0, barrier.meeting.held + 1}, barrier.members};
}

inline void arrive_in(u8* memory, const Barrier* own, u32 expected_bytes) {
  Barrier& barrier = barrier_in(memory, own);
  ++barrier.meeting.arrived;
  barrier.missing_bytes += expected_bytes;
  end_phase_if_due(barrier, memory);
}

inline void start_copy_in(u8* memory, const Barrier* own, const Barrier::Copy& copy) {
  Barrier& barrier = barrier_in(memory, own);
  if (barrier.copies == Barrier::kMostCopies) fault("a phase has more copies than the simulator has room for");
  __builtin_memset(memory + copy.offset, kUnknown, copy.bytes);
  barrier.copy[barrier.copies++] = copy;
  barrier.missing_bytes -= copy.bytes;
  end_phase_if_due(barrier, memory);
}

}  // namespace simulator

// A GPU would let any thread end before a barrier, but anywhere else that is a mistake.
inline bool ends_as_spare_thread(u32 needed) {
  simulator::running->block->members = needed;
  return threadIdx.x >= needed;
}

inline void start_barrier(Barrier* barrier, u32 members) { *barrier = {{}, (u16)members}; }
inline void publish_barriers() {}

inline void arrive_at(Barrier* barrier) { simulator::arrive_in(shared, barrier, 0); }
inline void arrive_at(Barrier* barrier, int rank) { simulator::arrive_in(simulator::memory_of(rank), barrier, 0); }
inline void arrive_and_expect(Barrier* barrier, u32 bytes) { simulator::arrive_in(shared, barrier, bytes); }

// What the copy engine wrote needs no fence before a wgmma.
inline void wait_at(Barrier* barrier, u32 phase) {
  simulator::wait_for(simulator::barrier_in(shared, barrier).meeting, phase + 1);
  if (barrier->meeting.held != phase + 1) simulator::fault("a barrier is a phase ahead of a thread that waits at it");
  simulator::running->copies.is_fenced = true;
}

template <int Blocks>
void start_copy_to_blocks(void* to, const void* from, u32 bytes, Barrier* barrier) {
  if (((u64)from | bytes) % 16 != 0) simulator::fault("an address is misaligned");
  simulator::check_in_shared(to, bytes, 16);
  for (int rank = 0; rank < Blocks; ++rank)
    simulator::start_copy_in(simulator::memory_of(rank), barrier, {{(const f16*)from}, (u32)((u8*)to - shared), bytes});
}

inline void prefetch_map(const MatrixMap*) {}

inline void start_tile_copy(f16* to, const MatrixMap* map, int row, int column, Barrier* barrier) {
  constexpr u32 kBytes = 2 * simulator::kMappedRows * simulator::kMappedColumns, kSwizzledBytes = 1024;
  simulator::check_in_shared(to, kBytes, kSwizzledBytes);
  simulator::start_copy_in(shared, barrier, {*map, (u32)((u8*)to - shared), kBytes, row, column});
}
