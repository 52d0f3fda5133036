// Builds .npy and .npz files as NumPy does, without the code under test.
#pragma once

#include <zip.h>

#include <map>

#include "base/helpers.h"

namespace modelc::test {

inline std::string npy_of(std::string_view literal, std::string_view data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(literal.size() + 1);
  return fmt::format("\x93NUMPY{}{}{}{}\n{}", version, '\0', length, literal, data);
}

template <typename T>
std::string npy_of(std::string_view descr, std::string_view shape, const std::vector<T>& values, bool fortran = false) {
  std::string data = text_of(std::as_bytes(std::span(values)));
  for (size_t i = 0; descr[0] == '>' && i < data.size(); i += sizeof(T)) std::reverse(&data[i], &data[i + sizeof(T)]);
  const char* order = fortran ? "True" : "False";
  return npy_of(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}", descr, order, shape), data);
}

using NpyFiles = std::map<std::string, std::string>;

inline std::string write_npz(const std::string& path, const NpyFiles& arrays, bool compressed = false) {
  zip_t* const archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, content] : arrays) {
    zip_source_t* const source = zip_source_buffer(archive, content.data(), content.size(), 0);
    const zip_int64_t index = zip_file_add(archive, (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
    zip_set_file_compression(archive, index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
  }
  EXPECT_EQ(zip_close(archive), 0);
  return path;
}

}  // namespace modelc::test
