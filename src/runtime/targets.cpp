#include "runtime/cpu/cpu_executor.h"
#include "runtime/cuda/cuda_executor.h"
#include "runtime/executor.h"
#include "runtime/opencl/opencl_executor.h"

namespace modelc::runtime {

std::vector<Target> known_targets() { return {cpu::target(), cuda::target(), opencl::target()}; }

}  // namespace modelc::runtime
