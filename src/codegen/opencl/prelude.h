#pragma once

#include <string>

namespace modelc::codegen::opencl {

// A device may lack what a stage does not use, so the prelude holds only what it does.
struct Needs {
  bool doubles = false;
  bool long_positions = false;  // some array has 2^31 elements or nearly so
  bool images = false;
  bool warp = false;
};

// The types and functions that printed kernels use.
std::string print_prelude(const Needs& needs);

}  // namespace modelc::codegen::opencl
