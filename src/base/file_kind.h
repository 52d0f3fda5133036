#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace modelc {

// diagnose_wrong_file() looks at no more than this.
constexpr size_t kFileKindBytes = 256;

// If a file starts like one that people pass by mistake (nothing at all, a Git LFS pointer, an HTML page, a pickle),
// says so and what to do, in words that follow "PATH: ". No ONNX file, artifact or NumPy file starts like these.
std::optional<std::string> diagnose_wrong_file(std::span<const std::byte> start);

}  // namespace modelc
