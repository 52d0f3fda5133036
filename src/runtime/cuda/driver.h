// The part of NVIDIA's driver API that modelc uses. The driver is opened at run time, so building needs no toolkit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "runtime/gpu/session.h"

namespace modelc::runtime::cuda {

using Status = int;
using gpu::Address;
using gpu::Handle;

constexpr Status kSuccess = 0;
constexpr Status kOutOfMemory = 2;
constexpr Status kNotSupported = 801;

// CUlaunchAttribute and CUlaunchConfig.
struct LaunchAttribute {
  static constexpr int kProgrammaticStreamSerialization = 6;
  int id = 0;
  alignas(8) int value[16] = {};
};

struct LaunchConfig {
  unsigned grid[3] = {1, 1, 1};
  unsigned block[3] = {1, 1, 1};
  unsigned shared_bytes = 0;
  Handle stream = nullptr;
  LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

// CUtensorMap.
struct alignas(64) TensorMap {
  uint64_t words[16] = {};
};

struct Driver {
  int version = 0;  // 12030 for CUDA 12.3

  Status (*init)(unsigned flags);
  Status (*get_version)(int* version);
  Status (*error_string)(Status status, const char** text);
  Status (*device_count)(int* count);
  Status (*device_get)(int* device, int ordinal);
  Status (*device_name)(char* name, int length, int device);
  Status (*device_attribute)(int* value, int attribute, int device);
  Status (*retain_context)(Handle* context, int device);
  Status (*release_context)(int device);
  Status (*push_context)(Handle context);
  Status (*pop_context)(Handle* context);

  Status (*memory_info)(size_t* free, size_t* total);
  Status (*allocate)(Address* address, size_t bytes);
  Status (*free)(Address address);
  Status (*allocate_host)(void** memory, size_t bytes, unsigned flags);
  Status (*free_host)(void* memory);
  Status (*register_host)(void* memory, size_t bytes, unsigned flags);
  Status (*unregister_host)(void* memory);
  Status (*address_of_host)(Address* address, void* memory, unsigned flags);
  Status (*pointer_attribute)(void* value, int attribute, Address address);
  Status (*pointer_attributes)(unsigned count, int* attributes, void** values, Address address);
  Status (*address_range)(Address* start, size_t* bytes, Address address);
  Status (*copy_to_device)(Address to, const void* from, size_t bytes, Handle stream);
  Status (*copy_to_host)(void* to, Address from, size_t bytes, Handle stream);
  Status (*copy_on_device)(Address to, Address from, size_t bytes, Handle stream);
  Status (*set_bytes)(Address to, unsigned char value, size_t bytes, Handle stream);

  Status (*load_module)(Handle* module, const void* image);
  Status (*unload_module)(Handle module);
  Status (*get_function)(Handle* function, Handle module, const char* name);
  Status (*set_function_attribute)(Handle function, int attribute, int value);
  Status (*launch)(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, Handle stream, void** arguments,
                   void** extra);
  // Null unless graphs can hold overlapping launches, which came with CUDA 12.3.
  Status (*launch_with_config)(const LaunchConfig* config, Handle function, void** arguments, void** extra);
  // Null before CUDA 12, which has no NVRTC for kernels that take such a map.
  Status (*encode_tensor_map)(TensorMap* map, int dtype, uint32_t rank, Address first, const uint64_t* extents,
                              const uint64_t* strides, const uint32_t* tile, const uint32_t* steps, int interleave,
                              int swizzle, int promotion, int fill);

  Status (*create_stream)(Handle* stream, unsigned flags);
  Status (*destroy_stream)(Handle stream);
  Status (*synchronize)(Handle stream);
  Status (*begin_capture)(Handle stream, int mode);
  Status (*end_capture)(Handle stream, Handle* graph);
  Status (*destroy_graph)(Handle graph);
  Status (*instantiate)(Handle* executable, Handle graph, unsigned long long flags);
  Status (*upload_graph)(Handle executable, Handle stream);
  Status (*launch_graph)(Handle executable, Handle stream);
  Status (*destroy_executable)(Handle executable);
};

// Opened and initialised on the first call. An Error says why there is none.
const Driver& driver();

// Throws "CUDA could not ACTION: the driver's reason" unless `status` is kSuccess.
void check(Status status, std::string_view action);

}  // namespace modelc::runtime::cuda
