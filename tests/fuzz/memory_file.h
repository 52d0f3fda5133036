#pragma once

#include <sys/mman.h>

#include "base/descriptor.h"
#include "base/error.h"

namespace modelc::test {

inline Descriptor memory_file(std::span<const std::byte> content) {
  Descriptor file(memfd_create("fuzz", MFD_CLOEXEC));
  MODELC_ASSERT(file);
  file.write_at(0, content, "fuzz");
  return file;
}

}  // namespace modelc::test
