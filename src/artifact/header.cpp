#include "artifact/header.h"

#include <bit>
#include <cstring>
#include <string_view>

#include "base/error.h"
#include "base/hash.h"

namespace modelc::artifact {
namespace {

static_assert(std::endian::native == std::endian::little, "artifacts are little-endian, and are read in place");

// As in PNG, a transfer that drops the eighth bit or converts line ends spoils it.
constexpr std::string_view kMagic = "\x89MDLC\r\n\x1a";

struct StoredHeader {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t padding;
  int64_t manifest_offset;
  int64_t manifest_bytes;
  uint64_t manifest_hash;
  std::array<uint64_t, 2> reserved;
  uint64_t hash;  // of all before it
};
static_assert(sizeof(StoredHeader) == kHeaderBytes);

uint64_t hash_of(const StoredHeader& stored) {
  return hash_bytes(std::as_bytes(std::span(&stored, 1)).first(offsetof(StoredHeader, hash)));
}

}  // namespace

bool has_magic(std::span<const std::byte> start) {
  return start.size() >= kMagic.size() && std::memcmp(start.data(), kMagic.data(), kMagic.size()) == 0;
}

std::array<std::byte, kHeaderBytes> encode_header(const Header& header) {
  StoredHeader stored{{}, header.version, 0, header.manifest_offset, header.manifest_bytes, header.manifest_hash, {},
                      0};
  kMagic.copy(stored.magic.data(), stored.magic.size());
  stored.hash = hash_of(stored);
  return std::bit_cast<std::array<std::byte, kHeaderBytes>>(stored);
}

Header decode_header(std::span<const std::byte> start, int64_t file_bytes) {
  if (!has_magic(start)) fail("this is not a modelc artifact; `modelc compile` makes one from an ONNX file");
  if (std::ssize(start) < kHeaderBytes) fail("the file is cut short: it has only {} bytes", file_bytes);
  StoredHeader stored{};
  std::memcpy(&stored, start.data(), sizeof stored);

  // Before the hash, which a later version may keep elsewhere.
  if (stored.version > kFormatVersion) {
    fail("it has format version {}, but this modelc reads up to version {}; update modelc, or compile the model again",
         stored.version, kFormatVersion);
  }
  if (stored.hash != hash_of(stored)) fail("the file is damaged: its header does not match its checksum");
  int64_t expected_bytes = 0;
  if (stored.version == 0 || stored.manifest_offset < kHeaderBytes || stored.manifest_bytes < 0 ||
      stored.manifest_bytes > kMostManifestBytes ||
      __builtin_add_overflow(stored.manifest_offset, stored.manifest_bytes, &expected_bytes)) {
    fail("the file is damaged: its header is impossible");
  }
  if (file_bytes != expected_bytes) {
    fail("the file is {}: it has {} bytes, but should have {}", file_bytes < expected_bytes ? "cut short" : "too long",
         file_bytes, expected_bytes);
  }
  return {stored.version, stored.manifest_offset, stored.manifest_bytes, stored.manifest_hash};
}

}  // namespace modelc::artifact
