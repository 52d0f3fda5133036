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

template <int Slots = 1>
void begin_bulk_copies() {
  simulator::running->bulk_copies.is_fenced = true;
}

// `groups` counts the rounds that have been waited for.
template <int Slots = 1>
void start_bulk_copy(void* to, const void* from, u32 bytes, u32 round = 0) {
  if (threadIdx.x != 0) return;
  auto& copies = simulator::running->bulk_copies;
  if (!copies.is_fenced || round - copies.groups >= Slots) simulator::fault("a bulk copy has no barrier");
  if (((u64)from | bytes) % 16 != 0) simulator::fault("an address is misaligned");
  simulator::check_in_shared(to, bytes, 16);
  __builtin_memset(to, simulator::kUnknown, bytes);
  simulator::start(copies, to, (u64)from, 0, bytes).group = round;
}

template <int Slots = 1>
void wait_for_bulk_copies(u32 round = 0) {
  auto& copies = simulator::running->bulk_copies;
  if (round != copies.groups++) simulator::fault("rounds of bulk copies are waited for out of turn");
  while (const auto* copy = simulator::take_due(copies, 0)) {
    __builtin_memcpy(copy->to, (const void*)copy->from[0], copy->size);
  }
}
