#include "artifact/manifest.h"

#include <algorithm>

namespace modelc::artifact {

const Buffer* find_buffer(const Manifest& manifest, std::string_view name) {
  const auto found = std::ranges::find(manifest.buffers, name, &Buffer::name);
  return found == manifest.buffers.end() ? nullptr : &*found;
}

const Section* find_section(const Manifest& manifest, std::string_view name) {
  const auto found = std::ranges::find(manifest.sections, name, &Section::name);
  return found == manifest.sections.end() ? nullptr : &*found;
}

int64_t kernel_count(const Manifest& manifest) {
  int64_t count = 0;
  for (const Stage& stage : manifest.stages) count += std::ssize(stage.launches);
  return count;
}

ImageReads image_read_count(const Manifest& manifest) {
  ImageReads reads;
  for (const Stage& stage : manifest.stages) {
    for (const Launch& launch : stage.launches) reads += launch.image_reads;
  }
  return reads;
}

}  // namespace modelc::artifact
