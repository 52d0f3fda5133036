#include "cli/npz_writer.h"

#include <zip.h>

#include <cstring>
#include <exception>
#include <memory>

#include "base/error.h"
#include "cli/npy.h"

namespace modelc::cli {
namespace {

// 2 January 1980, so that equal arrays give equal files.
constexpr time_t kZipEntryTime = 315619200;

// Shows libzip an AtomicFile as an empty archive that it may write.
class ZipSink {
 public:
  explicit ZipSink(AtomicFile& file) : file_(file) { zip_error_init(&error_); }
  ZipSink(const ZipSink&) = delete;
  ZipSink& operator=(const ZipSink&) = delete;
  ~ZipSink() { zip_error_fini(&error_); }

  static zip_int64_t call(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& sink = *static_cast<ZipSink*>(state);
    try {
      return sink.obey(data, length, command);
    } catch (...) {
      sink.failure_ = std::current_exception();  // it must not pass through C
      zip_error_set(&sink.error_, ZIP_ER_WRITE, 0);
      return -1;
    }
  }

  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  zip_int64_t obey(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT: zip_stat_init(static_cast<zip_stat_t*>(data)); return sizeof(zip_stat_t);
      case ZIP_SOURCE_ERROR: return zip_error_to_data(&error_, data, length);
      case ZIP_SOURCE_TELL_WRITE: return position_;
      case ZIP_SOURCE_SEEK_WRITE:
        position_ = zip_source_seek_compute_offset(position_, file_.size(), data, length, &error_);
        return position_ < 0 ? -1 : 0;
      case ZIP_SOURCE_WRITE:
        file_.write_at(position_, {static_cast<const std::byte*>(data), length});
        position_ += static_cast<int64_t>(length);
        return static_cast<zip_int64_t>(length);
      default: return 0;  // there is nothing to read, and the owner commits
    }
  }

  AtomicFile& file_;
  int64_t position_ = 0;
  zip_error_t error_{};
  std::exception_ptr failure_;
};

bool add_stored_entry(zip_t* archive, const std::string& name, std::span<const std::byte> content) {
  zip_source_t* const source = zip_source_buffer(archive, content.data(), content.size(), 0);
  if (source == nullptr) return false;
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, kZipEntryTime, 0) == 0;
}

}  // namespace

std::span<std::byte> NpzWriter::add(const std::string& name, const TensorType& type) {
  const std::string header = npy_header_for(type);
  entries_.push_back({name + std::string(kNpzEntrySuffix), std::vector<std::byte>(header.size() + type.bytes())});
  std::vector<std::byte>& content = entries_.back().content;
  std::memcpy(content.data(), header.data(), header.size());
  return std::span(content).subspan(header.size());
}

void NpzWriter::commit() {
  ZipSink sink(file_);
  zip_source_t* const source = zip_source_function_create(ZipSink::call, &sink, nullptr);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(source, ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) {
    zip_source_free(source);
    fail("{}: cannot start a zip archive", file_.path());
  }
  for (const Entry& entry : entries_) {
    if (!add_stored_entry(archive.get(), entry.name, entry.content)) {
      fail("{}: cannot write {}: {}", file_.path(), quote(entry.name), zip_strerror(archive.get()));
    }
  }
  if (zip_close(archive.get()) != 0) {
    sink.rethrow_failure();
    fail("{}: cannot write: {}", file_.path(), zip_strerror(archive.get()));
  }
  static_cast<void>(archive.release());  // closing freed it
  file_.commit();
}

}  // namespace modelc::cli
