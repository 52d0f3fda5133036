#include "codegen/cuda/architecture.h"

#include "artifact/cuda_code.h"
#include "base/error.h"

namespace modelc::codegen::cuda {
namespace {

int64_t typical_multiprocessors(int number) {
  switch (number) {
    case 72:
    case 87: return 8;  // Jetson Xavier and Orin
    case 75: return 40;
    case 90:
    case 100: return 132;
    default: return 64;
  }
}

}  // namespace

Architecture architecture_named(const std::string& name) {
  const int number = artifact::parse_cuda_architecture(name);
  if (number < 70) fail("{} has no tensor cores; modelc needs sm_70 or later", name);
  return {number, typical_multiprocessors(number), int64_t{number < 80 ? 64 : 99} * 1024,
          number == 90 ? 200 * 1024 : 0};
}

}  // namespace modelc::codegen::cuda
