#include "base/hash.h"

#include <fmt/core.h>
#include <xxhash.h>

namespace modelc {

uint64_t hash_bytes(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string to_hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

struct Hasher::State {
  XXH3_state_t xxh3;
};

Hasher::Hasher() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->xxh3); }

Hasher::~Hasher() = default;

void Hasher::add(std::span<const std::byte> bytes) { XXH3_64bits_update(&state_->xxh3, bytes.data(), bytes.size()); }

uint64_t Hasher::value() const { return XXH3_64bits_digest(&state_->xxh3); }

}  // namespace modelc
