#include "base/descriptor.h"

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
  fail("{}: cannot {}: {}", path, action, std::generic_category().message(code));
}

}  // namespace modelc
