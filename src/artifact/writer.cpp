#include "artifact/writer.h"

#include <algorithm>

#include "artifact/manifest_json.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/parallel.h"

namespace modelc::artifact {
namespace {

constexpr int64_t kBatchBytes = int64_t{32} << 20;

struct alignas(kAlignment) AlignedBlock {
  std::array<std::byte, kAlignment> bytes;
};

uint32_t format_version_of(const Manifest& manifest) {
  const auto has_matrices = [](const Stage& stage) {
    return std::ranges::any_of(stage.launches, [](const Launch& launch) { return !launch.matrices.empty(); });
  };
  if (std::ranges::any_of(manifest.stages, has_matrices)) return kMatricesFormatVersion;
  if (std::ranges::any_of(manifest.stages, [](const Stage& stage) { return !stage.programs.empty(); }))
    return kProgramsFormatVersion;
  return manifest.interface.streams ? kStreamsFormatVersion : kFirstFormatVersion;
}

// The leading pieces that fit in a batch, and at least one.
std::span<const SectionPiece> first_batch(std::span<const SectionPiece> pieces) {
  size_t count = 1;
  for (int64_t bytes = pieces[0].size; count < pieces.size() && bytes + pieces[count].size <= kBatchBytes; ++count) {
    bytes += pieces[count].size;
  }
  return pieces.first(count);
}

// Gives the content of each piece, which lies in `storage`.
std::vector<std::span<std::byte>> fill_batch(std::span<const SectionPiece> batch, std::vector<AlignedBlock>& storage) {
  int64_t blocks = 0;
  for (const SectionPiece& piece : batch) blocks += ceil_div(piece.size, kAlignment);
  storage.assign(static_cast<size_t>(blocks), {});
  std::vector<std::span<std::byte>> contents;
  auto* next = reinterpret_cast<std::byte*>(storage.data());
  for (const SectionPiece& piece : batch) {
    contents.emplace_back(next, static_cast<size_t>(piece.size));
    next += round_up(piece.size, kAlignment);
  }
  parallel_for(std::ssize(batch), [&](int64_t i) {
    if (batch[i].size > 0) batch[i].fill(contents[i]);
  });
  return contents;
}

}  // namespace

int64_t Writer::begin_section() {
  sealed_ = false;
  file_.resize(sections_end_);  // drops the manifest of an earlier seal
  file_.resize(round_up(sections_end_, kAlignment));
  return file_.size();
}

void Writer::record_section(const std::string& name, int64_t offset, uint64_t hash) {
  sections_end_ = file_.size();
  sections_.push_back({name, offset, sections_end_ - offset, to_hex(hash)});
}

void Writer::add_section(const SectionSource& source) {
  const int64_t offset = begin_section();
  Hasher hasher;
  const auto append = [&](std::span<const std::byte> bytes) {
    file_.append(bytes);
    hasher.add(bytes);
  };
  std::vector<AlignedBlock> storage;
  for (std::span<const SectionPiece> rest = source.pieces; !rest.empty();) {
    const std::span<const SectionPiece> batch = first_batch(rest);
    const std::vector<std::span<std::byte>> contents = fill_batch(batch, storage);
    for (size_t i = 0; i < batch.size(); ++i) {
      const int64_t gap = offset + batch[i].offset - file_.size();
      MODELC_ASSERT(gap >= 0);
      append(std::vector<std::byte>(static_cast<size_t>(gap)));
      append(contents[i]);
    }
    rest = rest.subspan(batch.size());
  }
  record_section(source.name, offset, hasher.value());
}

void Writer::add_section(const std::string& name, std::span<const std::byte> bytes) {
  const int64_t offset = begin_section();
  file_.append(bytes);
  record_section(name, offset, hash_bytes(bytes));
}

Reader Writer::seal(Manifest manifest) {
  manifest.sections = sections_;
  const std::string text = manifest_to_json(manifest);
  const auto bytes = std::as_bytes(std::span(text));
  if (std::ssize(bytes) > kMostManifestBytes) {
    fail("{}: the manifest takes {} bytes, and the limit is {}", file_.path(), bytes.size(), kMostManifestBytes);
  }
  file_.resize(sections_end_);
  file_.append(bytes);
  file_.write_at(0, encode_header({format_version_of(manifest), sections_end_, std::ssize(bytes), hash_bytes(bytes)}));
  Reader reader(file_.reader());
  sealed_ = true;
  return reader;
}

void Writer::commit() {
  MODELC_ASSERT(sealed_);
  file_.commit();
}

}  // namespace modelc::artifact
