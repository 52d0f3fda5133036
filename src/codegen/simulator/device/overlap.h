// cuda/device/overlap.h. Launches never overlap here, and bulk copies arrive as late as other copies do.

#define WITH_CLAIMED_REGISTERS
#define WITH_UNCLAIMED_REGISTERS

inline void start_next_launch() {}
inline void claim_registers(u64*) {}
template <int Bytes>
void prepare_copy(void*, const void*, bool) {}

// It reads the last byte, so that a range beyond the weights shows.
inline void prefetch(const void* first, u32 bytes, u32 each) {
  if (((u64)first | bytes | each) % 16 != 0) simulator::fault("an address is misaligned");
  (void)((const volatile u8*)first)[bytes - 1];
}

namespace simulator {

// The `groups` of a thread's bulk copies are the rounds that it has waited for.
inline void start_in_round(u32 round, u32 slots, void* to, const void* from, u32 bytes) {
  if (threadIdx.x != 0) return;
  auto& copies = running->bulk_copies;
  if (!copies.is_fenced || round - copies.groups >= slots) fault("a bulk copy has no barrier");
  if (((u64)from | bytes) % 16 != 0) fault("an address is misaligned");
  check_in_shared(to, bytes, 16);
  __builtin_memset(to, kUnknown, bytes);
  start(copies, to, (u64)from, 0, bytes).group = round;
}

inline void finish_round(u32 round) {
  auto& copies = running->bulk_copies;
  if (round != copies.groups++) fault("bulk copies are waited for out of turn");
  while (const auto* copy = take_due(copies, 0)) __builtin_memcpy(copy->to, (const void*)copy->from[0], copy->size);
}

}  // namespace simulator

inline void begin_bulk_copies() { simulator::running->bulk_copies.is_fenced = true; }
inline void start_bulk_copy(void* to, const void* from, u32 bytes) { simulator::start_in_round(0, 1, to, from, bytes); }
inline void wait_for_bulk_copies() { simulator::finish_round(0); }

template <int Slots>
void begin_chunk_copies() {
  begin_bulk_copies();
  __syncthreads();
}

template <int Slots>
void start_chunk_copy(u32 chunk, void* to, const void* from, u32 bytes) {
  simulator::start_in_round(chunk, Slots, to, from, bytes);
}

template <int Slots>
void wait_for_chunk_copy(u32 chunk) {
  simulator::finish_round(chunk);
}
