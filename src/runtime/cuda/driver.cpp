#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include "base/error.h"

namespace modelc::runtime::cuda {
namespace {

const char* reason_for(const Driver& api, Status status) {
  const char* text = nullptr;
  return api.error_string(status, &text) == kSuccess ? text : "unknown error";
}

Driver open_driver() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("there is no NVIDIA driver here (libcuda.so.1 was not found)");
  Driver api{};
  const auto bind = [library]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) fail("the NVIDIA driver is too old: it lacks {}, and modelc needs CUDA 11.4", name);
  };
  bind(api.init, "cuInit");
  bind(api.get_version, "cuDriverGetVersion");
  bind(api.error_string, "cuGetErrorString");
  bind(api.device_count, "cuDeviceGetCount");
  bind(api.device_get, "cuDeviceGet");
  bind(api.device_name, "cuDeviceGetName");
  bind(api.device_attribute, "cuDeviceGetAttribute");
  bind(api.retain_context, "cuDevicePrimaryCtxRetain");
  bind(api.release_context, "cuDevicePrimaryCtxRelease_v2");
  bind(api.push_context, "cuCtxPushCurrent_v2");
  bind(api.pop_context, "cuCtxPopCurrent_v2");
  bind(api.memory_info, "cuMemGetInfo_v2");
  bind(api.allocate, "cuMemAlloc_v2");
  bind(api.free, "cuMemFree_v2");
  bind(api.allocate_host, "cuMemHostAlloc");
  bind(api.free_host, "cuMemFreeHost");
  bind(api.register_host, "cuMemHostRegister_v2");
  bind(api.unregister_host, "cuMemHostUnregister");
  bind(api.address_of_host, "cuMemHostGetDevicePointer_v2");
  bind(api.pointer_attribute, "cuPointerGetAttribute");
  bind(api.pointer_attributes, "cuPointerGetAttributes");
  bind(api.address_range, "cuMemGetAddressRange_v2");
  bind(api.copy_to_device, "cuMemcpyHtoDAsync_v2");
  bind(api.copy_to_host, "cuMemcpyDtoHAsync_v2");
  bind(api.copy_on_device, "cuMemcpyDtoDAsync_v2");
  bind(api.set_bytes, "cuMemsetD8Async");
  bind(api.load_module, "cuModuleLoadData");
  bind(api.unload_module, "cuModuleUnload");
  bind(api.get_function, "cuModuleGetFunction");
  bind(api.set_function_attribute, "cuFuncSetAttribute");
  bind(api.launch, "cuLaunchKernel");
  bind(api.create_stream, "cuStreamCreate");
  bind(api.destroy_stream, "cuStreamDestroy_v2");
  bind(api.synchronize, "cuStreamSynchronize");
  bind(api.begin_capture, "cuStreamBeginCapture_v2");
  bind(api.end_capture, "cuStreamEndCapture");
  bind(api.destroy_graph, "cuGraphDestroy");
  bind(api.instantiate, "cuGraphInstantiateWithFlags");
  bind(api.upload_graph, "cuGraphUpload");
  bind(api.launch_graph, "cuGraphLaunch");
  bind(api.destroy_executable, "cuGraphExecDestroy");

  if (const Status status = api.init(0); status != kSuccess) {
    fail("the NVIDIA driver has no GPU to offer: {}", reason_for(api, status));
  }
  constexpr int kFirstWithOverlappingGraphs = 12030;
  constexpr int kFirstWithTensorMaps = 12000;
  api.get_version(&api.version);
  if (api.version >= kFirstWithTensorMaps) bind(api.encode_tensor_map, "cuTensorMapEncodeTiled");
  if (api.version >= kFirstWithOverlappingGraphs) bind(api.launch_with_config, "cuLaunchKernelEx");
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver kApi = open_driver();
  return kApi;
}

void check(Status status, std::string_view action) {
  if (status == kOutOfMemory) run_short("CUDA could not {}: {}", action, reason_for(driver(), status));
  if (status != kSuccess) fail("CUDA could not {}: {}", action, reason_for(driver(), status));
}

}  // namespace modelc::runtime::cuda
