// openpilot's chunked files. The content of P is P.chunk01ofNN ... P.chunkNNofNN joined, with NN in P.chunkmanifest.
// Early trees have P.chunk00, P.chunk01, ... and no manifest.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace modelc {

constexpr int64_t kChunkBytes = int64_t{45} << 20;

std::string chunk_manifest_path(const std::string& path);

// P for P.chunkmanifest, and any other path as it is.
std::string without_manifest_suffix(const std::string& path);

// Whether both lead to one existing file, whole or chunked, by whatever links.
bool names_same_file(const std::string& a, const std::string& b);

// `index` counts from 0.
std::string chunk_path(const std::string& path, int index, int count);

// The files that hold the content of `path`, in order; they need not exist. As in openpilot, chunks win over a whole
// file. Throws Error if the manifest holds no count.
std::vector<std::string> content_paths(const std::string& path);

// Removes the manifest and every chunk. Readers see all the chunks until one moment, and `path` itself from then on.
void remove_chunks(const std::string& path);

}  // namespace modelc
