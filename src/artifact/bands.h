// Neighbouring CPU launches that may also run band by band, so that what one hands to the next stays in a core's cache.
// docs/format.md gives the rules.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace modelc::artifact {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

// The part of one argument that each band touches. The array is a row of images, and a band keeps to one of them.
struct Strip {
  size_t argument = 0;
  int64_t image_bytes = 0;
  int64_t step = 0;   // from one band's part to the next one's
  int64_t lead = 0;   // by which the first band's part would start before its image
  int64_t bytes = 0;  // of a part that its image does not cut short

  // As much of a length as one image has.
  int64_t in_image(int64_t length) const { return std::clamp<int64_t>(length, 0, image_bytes); }
};

struct Bands {
  int32_t tasks = 1;  // of each band, which are neighbours
  int32_t per_image = 1;
  std::optional<Strip> read{};     // of what the launch before has written
  std::optional<Strip> written{};  // which only the launch after reads; its parts follow each other without a gap

  ByteRange part(const Strip& strip, int64_t band) const {
    const int64_t image = band / per_image * strip.image_bytes;
    const int64_t begin = band % per_image * strip.step - strip.lead;
    return {image + strip.in_image(begin), image + strip.in_image(begin + strip.bytes)};
  }

  int64_t writer_of(int64_t byte) const {
    const Strip& strip = written.value();
    return byte / strip.image_bytes * per_image + byte % strip.image_bytes / strip.step;
  }
};

}  // namespace modelc::artifact
