#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "base/shape.h"

namespace modelc::cli {

// Writes an uncompressed .npz file, which appears at `path` only on commit().
class NpzWriter {
 public:
  // Fails at once if `path` cannot be written.
  explicit NpzWriter(std::string path) : file_(std::move(path)) {}

  // Gives the array's elements, to be filled before commit().
  std::span<std::byte> add(const std::string& name, const TensorType& type);

  void commit();

 private:
  struct Entry {
    std::string name;
    std::vector<std::byte> content;
  };

  AtomicFile file_;
  std::deque<Entry> entries_;
};

}  // namespace modelc::cli
