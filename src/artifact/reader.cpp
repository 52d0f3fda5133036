#include "artifact/reader.h"

#include <algorithm>

#include "artifact/header.h"
#include "artifact/manifest_json.h"
#include "artifact/validate.h"
#include "base/error.h"
#include "base/hash.h"

namespace modelc::artifact {
namespace {

// Small enough to be hashed while it is still in the cache.
constexpr int64_t kReadBlockBytes = int64_t{256} << 10;

std::vector<std::byte> read_range(const InputFile& file, int64_t offset, int64_t count) {
  std::vector<std::byte> bytes(static_cast<size_t>(count));
  file.read(offset, bytes);
  return bytes;
}

std::vector<std::byte> read_start(const InputFile& file) {
  return read_range(file, 0, std::min(file.size(), kHeaderBytes));
}

}  // namespace

Reader::Reader(InputFile file) : file_(std::move(file)) {
  if (const auto kind = file_.diagnose()) fail("{}: {}", path(), *kind);
  const std::vector<std::byte> start = read_start(file_);
  const Header header = with_context(path(), [&] { return decode_header(start, file_.size()); });
  format_version_ = static_cast<int>(header.version);

  const std::vector<std::byte> text = read_range(file_, header.manifest_offset, header.manifest_bytes);
  with_context(path(), [&] {
    if (hash_bytes(text) != header.manifest_hash) fail("the file is damaged: its manifest does not match its checksum");
    manifest_ = manifest_from_json({reinterpret_cast<const char*>(text.data()), text.size()});
    validate(manifest_, header.manifest_offset);
  });
  check_padding();
}

void Reader::check_padding() const {
  int64_t end = kHeaderBytes;
  for (const Section& next : manifest_.sections) {
    if (std::ranges::any_of(read_range(file_, end, next.offset - end), [](std::byte b) { return b != std::byte{0}; })) {
      fail("{}: the file is damaged: the padding before section {} is not zero", path(), quote(next.name));
    }
    end = next.offset + next.bytes;
  }
}

const Section& Reader::section(const std::string& name) const {
  const Section* found = find_section(manifest_, name);
  MODELC_ASSERT(found != nullptr);
  return *found;
}

void Reader::expect_hash(const Section& section, uint64_t hash) const {
  if (to_hex(hash) != section.hash) {
    fail("{}: the file is damaged: section {} does not match its checksum", path(), quote(section.name));
  }
}

void Reader::read(const Section& section, std::span<std::byte> destination) const {
  MODELC_ASSERT(std::ssize(destination) == section.bytes);
  Hasher hasher;
  for (int64_t done = 0; done < section.bytes; done += kReadBlockBytes) {
    const int64_t count = std::min(kReadBlockBytes, section.bytes - done);
    const auto block = destination.subspan(static_cast<size_t>(done), static_cast<size_t>(count));
    file_.read(section.offset + done, block);
    hasher.add(block);
  }
  expect_hash(section, hasher.value());
}

std::vector<std::byte> Reader::read(const Section& section) const {
  std::vector<std::byte> bytes(static_cast<size_t>(section.bytes));
  read(section, bytes);
  return bytes;
}

void Reader::stream(const Section& section, int64_t block_bytes, const BlockConsumer& consume) const {
  Hasher hasher;
  std::vector<std::byte> block;
  for (int64_t done = 0; done < section.bytes; done += block_bytes) {
    block.resize(static_cast<size_t>(std::min(block_bytes, section.bytes - done)));
    file_.read(section.offset + done, block);
    hasher.add(block);
    consume(done, block);
  }
  expect_hash(section, hasher.value());
}

void Reader::check(const Section& section) const {
  stream(section, kReadBlockBytes, [](int64_t /*offset*/, std::span<const std::byte> /*block*/) {});
}

void Reader::check_all_sections() const {
  for (const Section& each : manifest_.sections) check(each);
}

bool is_artifact(const InputFile& file) { return has_magic(read_start(file)); }

}  // namespace modelc::artifact
