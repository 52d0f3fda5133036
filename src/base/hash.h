// XXH3, 64 bits: finds damage and tells files apart. It is no defence against forgery.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace modelc {

uint64_t hash_bytes(std::span<const std::byte> bytes);

// 16 lower-case digits, as `xxhsum -H3` prints.
std::string to_hex(uint64_t hash);

// hash_bytes() of content that arrives in pieces.
class Hasher {
 public:
  Hasher();
  ~Hasher();

  void add(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace modelc
