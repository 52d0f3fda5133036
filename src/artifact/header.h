// The first bytes of an artifact. docs/format.md describes the whole file.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace modelc::artifact {

// An artifact has the first version that holds all that it uses, so that older runtimes open what they can run.
constexpr uint32_t kFirstFormatVersion = 1;
constexpr uint32_t kStreamsFormatVersion = 2;
constexpr uint32_t kProgramsFormatVersion = 3;  // an OpenCL stage has several programs
constexpr uint32_t kMatricesFormatVersion = 4;  // a CUDA kernel takes the map of a matrix
constexpr uint32_t kFormatVersion = kMatricesFormatVersion;

constexpr int64_t kHeaderBytes = 64;
constexpr int64_t kMostManifestBytes = int64_t{256} << 20;

// The manifest ends the file.
struct Header {
  uint32_t version = kFormatVersion;
  int64_t manifest_offset = 0;
  int64_t manifest_bytes = 0;
  uint64_t manifest_hash = 0;
};

bool has_magic(std::span<const std::byte> start);

std::array<std::byte, kHeaderBytes> encode_header(const Header& header);

// `start` is the beginning of a file of `file_bytes`. Throws Error unless the header is whole and fits the file.
Header decode_header(std::span<const std::byte> start, int64_t file_bytes);

}  // namespace modelc::artifact
