#pragma once

#include "runtime/executor.h"

namespace modelc::runtime::opencl {

Target target();

}  // namespace modelc::runtime::opencl
