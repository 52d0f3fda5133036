#pragma once

#include <cstdint>
#include <string>

#include "codegen/compiled_stage.h"

namespace modelc::codegen::opencl {

// What a device allows. The defaults are for a compile without the device, and are within the Adreno 630's limits.
struct Limits {
  std::string device = "portable";  // names it in tuning files
  int64_t compute_units = 2;
  int64_t threads = 128;  // in a work-group
  int64_t local_bytes = 32768;
  int64_t parameter_bytes = 1024;
  ImageSize image{16384, 16384};
  int64_t read_images = 128;  // for one kernel
  int64_t written_images = 8;
};

struct Options {
  Limits limits;
  Precision precision = Precision::Fp32;
  bool images = false;
};

}  // namespace modelc::codegen::opencl
