#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "artifact/manifest.h"
#include "base/input_file.h"

namespace modelc::artifact {

// An open artifact, whole or chunked. Opening checks every byte outside the sections and validates the manifest; a
// section is checked as it is read. Runs no code from the file. Every Error names it.
class Reader {
 public:
  explicit Reader(const std::string& path) : Reader(InputFile(path)) {}
  explicit Reader(InputFile file);

  const std::string& path() const { return file_.path(); }
  int64_t file_bytes() const { return file_.size(); }
  int format_version() const { return format_version_; }
  const Manifest& manifest() const { return manifest_; }

  // For a name that the manifest uses.
  const Section& section(const std::string& name) const;

  // `destination` has the section's size.
  void read(const Section& section, std::span<std::byte> destination) const;
  std::vector<std::byte> read(const Section& section) const;

  // Hands over a section in order, holding one block at a time. Damage is known, and thrown, only after the last.
  using BlockConsumer = std::function<void(int64_t offset, std::span<const std::byte> block)>;
  void stream(const Section& section, int64_t block_bytes, const BlockConsumer& consume) const;

  void check(const Section& section) const;
  void check_all_sections() const;

 private:
  void check_padding() const;
  void expect_hash(const Section& section, uint64_t hash) const;

  InputFile file_;
  int format_version_ = 0;
  Manifest manifest_;
};

// Whether `file` starts as an artifact does.
bool is_artifact(const InputFile& file);

}  // namespace modelc::artifact
