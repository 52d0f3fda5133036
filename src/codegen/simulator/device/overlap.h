// cuda/device/overlap.h. Launches never overlap here, and bulk copies arrive as late as other copies do.

#define WITH_CLAIMED_REGISTERS
#define WITH_UNCLAIMED_REGISTERS

inline void start_next_launch() {}
inline void claim_registers(u64*) {}

// It reads the last byte, so that a range beyond the weights shows.
inline void prefetch(const void* first, u32 bytes, u32 each) {
  if (((u64)first | bytes | each) % 16 != 0) simulator::fault("an address is misaligned");
  (void)((const volatile u8*)first)[bytes - 1];
}

inline void begin_bulk_copies() { simulator::running->bulk_copies.is_fenced = true; }

inline void start_bulk_copy(void* to, const void* from, u32 bytes) {
  if (threadIdx.x != 0) return;
  if (!simulator::running->bulk_copies.is_fenced) simulator::fault("a bulk copy has no barrier");
  if (((u64)from | bytes) % 16 != 0) simulator::fault("an address is misaligned");
  simulator::check_in_shared(to, bytes, 16);
  __builtin_memset(to, simulator::kUnknown, bytes);
  simulator::start(simulator::running->bulk_copies, to, (u64)from, 0, bytes);
}

inline void wait_for_bulk_copies() {
  auto& copies = simulator::running->bulk_copies;
  ++copies.groups;
  while (const auto* copy = simulator::take_due(copies, 0)) {
    __builtin_memcpy(copy->to, (const void*)copy->from[0], copy->size);
  }
  copies.is_fenced = false;
}
