#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <random>
#include <vector>

#include "base/error.h"
#include "base/paths.h"
#include "base/shape.h"

namespace modelc {
namespace {

std::string temporary_name_beside(const std::string& path) {
  std::random_device random;
  return fmt::format("{}/.modelc-{:08x}{:08x}.tmp", directory_of(path), random(), random());
}

std::string resolve_links(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

// A file without a name leaves nothing behind when the process is killed. Naming it later takes /proc.
Descriptor open_nameless([[maybe_unused]] const std::string& directory) {
#ifdef O_TMPFILE
  if (path_exists("/proc/self/fd")) return Descriptor(open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
#endif
  return Descriptor();
}

// Orders renames on the disk. Not every file system can, and the data itself is already safe.
void sync_directory_of(const std::string& path) {
  const Descriptor directory(open(directory_of(path).c_str(), O_RDONLY | O_CLOEXEC));
  if (directory) fsync(directory.get());
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), target_(resolve_links(path_)) {
  if (path_.empty()) fail("the output's path is empty");
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) fail_system(path_, "write");
  if (replaces && S_ISDIR(old.st_mode)) fail("{}: cannot write: this is a directory", path_);
  if (replaces && !S_ISREG(old.st_mode)) fail("{}: cannot write: this is not a regular file", path_);

  descriptor_ = open_nameless(directory_of(target_));
  if (!descriptor_) {
    temporary_ = temporary_name_beside(target_);
    descriptor_ = Descriptor(open(temporary_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666));
    if (!descriptor_) fail_system(path_, "write");
  }
  if (replaces) fchmod(descriptor_.get(), old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write_at(int64_t offset, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  descriptor_.write_at(offset, bytes, path_);
  size_ = std::max(size_, offset + std::ssize(bytes));
}

void AtomicFile::resize(int64_t size) {
  if (ftruncate(descriptor_.get(), size) != 0) fail_system(path_, "write");
  size_ = size;
}

InputFile AtomicFile::reader() const {
  Descriptor copy(fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_system(path_, "read");
  return {path_, std::move(copy)};
}

void AtomicFile::make_durable() {
  if (fsync(descriptor_.get()) != 0 && errno != EINVAL) fail_system(path_, "write");
}

void AtomicFile::rename_into_place() {
  if (temporary_.empty()) {
    const std::string name = temporary_name_beside(target_);
    const std::string self = fmt::format("/proc/self/fd/{}", descriptor_.get());
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_system(path_, "write");
    temporary_ = name;
  }
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_system(path_, "write");
  temporary_.clear();
  sync_directory_of(target_);
}

void AtomicFile::commit() {
  make_durable();
  rename_into_place();
  remove_chunks(path_);
}

void AtomicFile::commit_chunked(int64_t chunk_bytes) {
  const auto count = static_cast<int>(std::max<int64_t>(1, ceil_div(size_, chunk_bytes)));
  std::deque<AtomicFile> parts;
  std::vector<std::byte> block(size_t{1} << 20);
  for (int i = 0; i < count; ++i) {
    AtomicFile& chunk = parts.emplace_back(chunk_path(path_, i, count));
    const int64_t end = std::min(size_, (i + 1) * chunk_bytes);
    for (int64_t offset = i * chunk_bytes; offset < end; offset += std::ssize(block)) {
      const auto bytes = std::span(block).first(std::min(block.size(), static_cast<size_t>(end - offset)));
      descriptor_.read_at(offset, bytes, path_);
      chunk.append(bytes);
    }
  }
  const std::string manifest = std::to_string(count);
  parts.emplace_back(chunk_manifest_path(path_)).append(std::as_bytes(std::span(manifest)));
  for (AtomicFile& part : parts) part.make_durable();

  // Chunks cannot be swapped all at once, so the whole file stands in for them until the manifest, the last part,
  // appears.
  commit();
  for (AtomicFile& part : parts) part.rename_into_place();
  if (unlink(path_.c_str()) != 0) fail_system(path_, "remove");
}

void write_file(const std::string& path, std::span<const std::byte> bytes) {
  AtomicFile file(path);
  file.append(bytes);
  file.commit();
}

}  // namespace modelc
