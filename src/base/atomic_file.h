#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "base/chunks.h"
#include "base/descriptor.h"
#include "base/input_file.h"

namespace modelc {

// A file that replaces `path` all at once, or not at all: whenever the process is killed or the disk fills, an
// InputFile of `path` reads either the whole old content or the whole new one. Every Error names `path`.
class AtomicFile {
 public:
  // Fails at once if `path` cannot be written. Writes through a symbolic link.
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }

  void append(std::span<const std::byte> bytes) { write_at(size_, bytes); }

  // A gap before `offset` reads as zeros.
  void write_at(int64_t offset, std::span<const std::byte> bytes);

  // Drops all that follows the first `size` bytes, or adds zeros.
  void resize(int64_t size);

  // What has been written so far, under the name `path`.
  InputFile reader() const;

  // Puts the content at `path`, and removes chunks of that name.
  void commit();

  // Puts the content in chunks and a manifest (base/chunks.h), and removes `path` itself.
  void commit_chunked(int64_t chunk_bytes = kChunkBytes);

 private:
  void make_durable();
  void rename_into_place();

  std::string path_;
  std::string target_;     // `path_` with links resolved
  std::string temporary_;  // empty while the file has no name
  Descriptor descriptor_;
  int64_t size_ = 0;
};

// Writes a small file in one go.
void write_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace modelc
