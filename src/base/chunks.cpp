#include "base/chunks.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <memory>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/file_kind.h"
#include "base/paths.h"

namespace modelc {
namespace {

constexpr int kMostChunks = 999;
constexpr std::string_view kChunkManifestSuffix = ".chunkmanifest";

std::string early_chunk_path(const std::string& path, int index) { return fmt::format("{}.chunk{:02}", path, index); }

int read_chunk_count(const std::string& manifest) {
  std::ifstream stream(manifest, std::ios::binary);
  if (!stream) fail_system(manifest, "open");
  std::string text(kFileKindBytes, '\0');
  text.resize(static_cast<size_t>(stream.read(text.data(), std::ssize(text)).gcount()));
  if (const auto kind = diagnose_wrong_file(std::as_bytes(std::span(text)))) fail("{}: {}", manifest, *kind);

  constexpr const char* kSpace = " \t\r\n";
  text.erase(0, text.find_first_not_of(kSpace));
  text.erase(text.find_last_not_of(kSpace) + 1);
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 1 || count > kMostChunks) {
    fail("{}: expected a chunk count from 1 to {}, found {}", manifest, kMostChunks, quote(text));
  }
  return count;
}

bool is_chunk_number(std::string_view text) {
  return text.size() >= 2 && std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

// "01of03" or "00"
bool is_chunk_suffix(std::string_view text) {
  const size_t of = text.find("of");
  return is_chunk_number(text.substr(0, of)) && (of == std::string_view::npos || is_chunk_number(text.substr(of + 2)));
}

void remove_if_present(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT && errno != ENAMETOOLONG) fail_system(path, "remove");
}

}  // namespace

std::string chunk_manifest_path(const std::string& path) { return path + std::string(kChunkManifestSuffix); }

std::string without_manifest_suffix(const std::string& path) {
  return path.ends_with(kChunkManifestSuffix) ? path.substr(0, path.size() - kChunkManifestSuffix.size()) : path;
}

bool names_same_file(const std::string& a, const std::string& b) {
  const auto same_with = [&](std::string_view suffix) {
    struct stat first {};
    struct stat second {};
    return stat(without_manifest_suffix(a).append(suffix).c_str(), &first) == 0 &&
           stat(without_manifest_suffix(b).append(suffix).c_str(), &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
  };
  return same_with("") || same_with(kChunkManifestSuffix) || same_with(early_chunk_path("", 0));
}

std::string chunk_path(const std::string& path, int index, int count) {
  return fmt::format("{}.chunk{:02}of{:02}", path, index + 1, count);
}

std::vector<std::string> content_paths(const std::string& path) {
  std::vector<std::string> paths;
  if (const std::string manifest = chunk_manifest_path(path); path_exists(manifest)) {
    const int count = read_chunk_count(manifest);
    for (int i = 0; i < count; ++i) paths.push_back(chunk_path(path, i, count));
    return paths;
  }
  for (int i = 0; path_exists(early_chunk_path(path, i)); ++i) paths.push_back(early_chunk_path(path, i));
  if (paths.empty()) return {path};
  // A gap in the numbers is a missing chunk, not the end.
  const int next = static_cast<int>(paths.size());
  if (path_exists(early_chunk_path(path, next + 1))) paths.push_back(early_chunk_path(path, next));
  return paths;
}

void remove_chunks(const std::string& path) {
  // Readers look for these two, and a manifest hides early chunks.
  remove_if_present(early_chunk_path(path, 0));
  remove_if_present(chunk_manifest_path(path));

  const auto close_directory = [](DIR* directory) { closedir(directory); };
  const std::unique_ptr<DIR, decltype(close_directory)> directory(opendir(directory_of(path).c_str()));
  if (!directory) return;
  const std::string prefix = file_name_of(path) + ".chunk";
  while (const dirent* entry = readdir(directory.get())) {
    const std::string_view name = entry->d_name;
    if (name.starts_with(prefix) && is_chunk_suffix(name.substr(prefix.size()))) {
      remove_if_present(fmt::format("{}/{}", directory_of(path), name));
    }
  }
}

}  // namespace modelc
