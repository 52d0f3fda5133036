#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace modelc::runtime::cpu {

// While it lives, this thread rounds to nearest, traps nothing, and keeps or flushes denormals, whatever it did before.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(bool flush_denormals) : saved_(read()) { write(flush_denormals ? kFlushing : kIeee); }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode() { write(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kIeee = 0x1f80;
  static constexpr uint64_t kFlushing = kIeee | 0x8040;  // FTZ and DAZ
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<uint32_t>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kIeee = 0;
  static constexpr uint64_t kFlushing = uint64_t{1} << 24;  // FZ
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr uint64_t kIeee = 0;
  static constexpr uint64_t kFlushing = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t /*mode*/) {}
#endif

  uint64_t saved_;
};

}  // namespace modelc::runtime::cpu
