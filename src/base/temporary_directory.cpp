#include "base/temporary_directory.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "base/descriptor.h"

namespace modelc {

TemporaryDirectory::TemporaryDirectory() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  path_ = parent + "/modelc-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) fail_system(parent, "make a temporary directory");
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryDirectory::file(std::string_view name) const { return path_ + "/" + std::string(name); }

std::string TemporaryDirectory::write(std::string_view name, std::string_view content) const {
  std::string path = file(name);
  const Descriptor descriptor(open(path.c_str(), O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0666));
  if (!descriptor) fail_system(path, "write");
  descriptor.write_at(0, std::as_bytes(std::span(content)), path);
  return path;
}

}  // namespace modelc
