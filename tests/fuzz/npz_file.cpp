// Reads an .npz file, or a bare .npy file, and converts its arrays as `modelc run` does.
#include <algorithm>

#include "cli/conversion.h"
#include "cli/npz_reader.h"
#include "fuzz/memory_file.h"

namespace modelc {
namespace {

constexpr int64_t kMostFuzzedRows = 16;

void convert_every_way(const Tensor& tensor) {
  for (const DType dtype : {DType::F32, DType::I64, DType::U8}) cli::convert_elements(tensor, dtype);
}

void fuzz_arrays(const std::string& path, bool is_bare) {
  if (is_bare) return convert_every_way(cli::read_npy(path));
  const cli::NpzReader reader(path);
  for (const std::string& name : reader.names()) {
    std::optional<cli::NpzArray> array = reader.open(name);
    if (!array || array->type().rank() == 0) continue;
    for (int64_t row = 0; row < std::min(array->type().shape[0], kMostFuzzedRows); ++row) {
      convert_every_way(array->next_row());
    }
  }
}

}  // namespace
}  // namespace modelc

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const modelc::Descriptor file = modelc::test::memory_file(std::as_bytes(std::span(data, size)));
  try {
    modelc::fuzz_arrays(fmt::format("/proc/self/fd/{}", file.get()), size > 0 && data[0] == 0x93);
  } catch (const modelc::Error&) {
    // A refusal is a right answer. Any other exception is a fault.
  }
  return 0;
}
