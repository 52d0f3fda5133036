// openpilot's `output_slices` metadata: base64 of a pickled {name: slice}. The pickle is read as data, never run.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/manifest.h"

namespace modelc::onnx {

// As Python has it: a bound may be absent, or count from the end.
struct PythonSlice {
  std::string name;
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  bool operator==(const PythonSlice&) const = default;
};

// White space is skipped. Throws Error on anything else outside the standard alphabet.
std::string decode_base64(std::string_view text);

// In the dict's order. Throws Error unless `pickle`, of protocol 2 to 5, is one dict from text to slices of step 1.
std::vector<PythonSlice> unpickle_slices(std::string_view pickle);

// Throws Error for a slice that leaves an output of `length` values, except for `pad`, which nothing reads.
std::vector<artifact::OutputSlice> resolve_slices(const std::vector<PythonSlice>& slices, int64_t length);

}  // namespace modelc::onnx
