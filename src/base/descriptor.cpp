#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace modelc {
namespace {

// macOS refuses a single transfer of 2 GiB or more.
constexpr size_t kLargestTransfer = size_t{1} << 30;

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor Descriptor::copy_of(int number) { return Descriptor(fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)); }

Descriptor Descriptor::duplicate(const std::string& path) const {
  Descriptor copy = copy_of(number_);
  if (!copy) fail_system(path, "read");
  return copy;
}

bool Descriptor::is_at(const std::string& path) const {
  struct stat held {};
  struct stat named {};
  return fstat(number_, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

void Descriptor::read_at(int64_t offset, std::span<std::byte> bytes, const std::string& path) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(number_, bytes.data(), std::min(bytes.size(), kLargestTransfer), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_system(path, "read");
    if (count == 0) fail("{}: the file became shorter while it was being read", path);
    bytes = bytes.subspan(static_cast<size_t>(count));
    offset += count;
  }
}

void Descriptor::write_at(int64_t offset, std::span<const std::byte> bytes, const std::string& path) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(number_, bytes.data(), std::min(bytes.size(), kLargestTransfer), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_system(path, "write");
    bytes = bytes.subspan(static_cast<size_t>(count));
    offset += count;
  }
}

void fail_system(const std::string& path, const char* action) {
  const int code = errno;
  const std::string text = fmt::format("{}: cannot {}: {}", path, action, std::generic_category().message(code));
  if (code == EFBIG) run_short("{}; see the limit on a file's size (ulimit -f)", text);
  if (code == EMFILE) run_short("{}; see the limit on open files (ulimit -n)", text);
  if (code == ENOMEM || code == ENFILE || code == ENOSPC || code == EDQUOT) throw ResourceError(text);
  throw Error(text);
}

}  // namespace modelc
