// The `output_slices` parser gives slices inside the output, or throws Error.
#include "onnx/output_slices.h"

#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace {

void parse_slices(std::string_view bytes, bool is_base64) {
  using namespace modelc::onnx;
  constexpr int64_t kLength = 2576;
  try {
    for (const auto& slice : resolve_slices(unpickle_slices(is_base64 ? decode_base64(bytes) : bytes), kLength)) {
      MODELC_ASSERT(0 <= slice.start && slice.start <= slice.stop && slice.stop <= kLength);
    }
  } catch (const modelc::Error&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  parse_slices(bytes, false);
  parse_slices(bytes, true);
  return 0;
}
