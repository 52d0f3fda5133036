#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace modelc {

// Owns a file descriptor, or nothing if it is negative.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  // A new descriptor of the file that `number` is open on, or nothing, with errno set. It never takes the place of a
  // closed standard stream, to which the program may still print.
  static Descriptor copy_of(int number);

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  // Another descriptor of the same file. An Error names `path`.
  Descriptor duplicate(const std::string& path) const;

  // Whether `path` leads to this very file.
  bool is_at(const std::string& path) const;

  // Both move every byte, or throw an Error that names `path`.
  void read_at(int64_t offset, std::span<std::byte> bytes, const std::string& path) const;
  void write_at(int64_t offset, std::span<const std::byte> bytes, const std::string& path) const;

 private:
  int number_;
};

// Throws the Error "PATH: cannot ACTION: " followed by the text of errno. It is a ResourceError for a shortage.
[[noreturn]] void fail_system(const std::string& path, const char* action);

}  // namespace modelc
