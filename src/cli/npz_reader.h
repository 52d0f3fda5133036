#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/npy.h"

struct zip;
struct zip_file;

namespace modelc::cli {

// One array of an .npz file, read a row of its first axis at a time. Every Error names the file and the array.
class NpzArray {
 public:
  // "FILE: array 'NAME'"
  const std::string& label() const { return label_; }
  const TensorType& type() const { return header_.type; }

  // For an array of rank 1 or more. Only one in Fortran order is ever held whole. The checksum is tested with the
  // last row.
  Tensor next_row();

 private:
  friend class NpzReader;
  NpzArray(std::string label, std::shared_ptr<zip> archive, uint64_t index, int64_t file_bytes);

  void read(std::span<std::byte> bytes);
  void expect_end();

  std::string label_;
  std::shared_ptr<zip> archive_;
  std::shared_ptr<zip_file> entry_;
  NpyHeader header_;
  std::optional<Tensor> whole_;
  int64_t rows_read_ = 0;
};

// An .npz file, compressed or not. An array that is not opened is not looked at.
class NpzReader {
 public:
  explicit NpzReader(std::string path);

  const std::string& path() const { return path_; }
  std::vector<std::string> names() const;

  // Gives nothing if there is no such array.
  std::optional<NpzArray> open(const std::string& name) const;

 private:
  std::string path_;
  int64_t file_bytes_ = 0;
  std::shared_ptr<zip> archive_;
};

}  // namespace modelc::cli
