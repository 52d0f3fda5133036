#include "runtime/opencl/ion_buffer.h"

#include <CL/cl_ext.h>

#include <optional>
#include <utility>

#include "base/error.h"

namespace modelc::runtime::opencl {
namespace {

std::optional<size_t> ask_size(const Device& device, cl_device_info question) {
  size_t answer = 0;
  const cl_int status = api().clGetDeviceInfo(device.id, question, sizeof answer, &answer, nullptr);
  return status == CL_SUCCESS ? std::optional(answer) : std::nullopt;
}

}  // namespace

std::unique_ptr<IonBuffer> IonBuffer::open(const Session& session, std::span<const std::byte> memory, int descriptor) {
  const Device& device = session.device();
  if (!device.has_extension("cl_qcom_ion_host_ptr")) return nullptr;
  const size_t page = ask_size(device, CL_DEVICE_PAGE_SIZE_QCOM).value_or(0);
  const size_t padding = ask_size(device, CL_DEVICE_EXT_MEM_PADDING_IN_BYTES_QCOM).value_or(memory.size());
  if (page == 0 || reinterpret_cast<uintptr_t>(memory.data()) % page != 0 || padding >= memory.size()) return nullptr;
  Descriptor copy = Descriptor::copy_of(descriptor);
  if (!copy) return nullptr;

  // With coherent memory the driver need not clean the processor's caches at each step.
  const cl_uint policy = device.has_extension("cl_qcom_ext_host_ptr_iocoherent") ? CL_MEM_HOST_IOCOHERENT_QCOM
                                                                                 : CL_MEM_HOST_WRITEBACK_QCOM;
  cl_mem_ion_host_ptr ion{{CL_MEM_ION_HOST_PTR_QCOM, policy}, copy.get(), const_cast<std::byte*>(memory.data())};
  const size_t bytes = memory.size() - padding;
  try {
    auto buffer = std::make_unique<IonBuffer>(
        session, std::move(copy),
        create("use ION memory", api().clCreateBuffer, session.context(),
               CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR | CL_MEM_EXT_HOST_PTR_QCOM, bytes, &ion),
        bytes);
    session.run_to_end(session.queue(), [&] { buffer->enqueue_for_host(session.queue()); });
    return buffer;
  } catch (const Error&) {
    return nullptr;  // as for a descriptor that is not ION's
  }
}

IonBuffer::IonBuffer(const Session& session, Descriptor descriptor, Owned<cl_mem> memory, size_t bytes)
    : session_(session), descriptor_(std::move(descriptor)), memory_(std::move(memory)), bytes_(bytes) {}

IonBuffer::~IonBuffer() {
  if (mapping_ != nullptr) api().clEnqueueUnmapMemObject(session_.queue(), memory(), mapping_, 0, nullptr, nullptr);
  api().clFinish(session_.queue());
}

void IonBuffer::enqueue_for_device(cl_command_queue queue) {
  if (mapping_ == nullptr) return;
  check(api().clEnqueueUnmapMemObject(queue, memory(), std::exchange(mapping_, nullptr), 0, nullptr, nullptr),
        "take a camera's buffer");
}

void IonBuffer::enqueue_for_host(cl_command_queue queue) {
  if (mapping_ != nullptr) return;
  cl_int status = CL_SUCCESS;
  mapping_ = api().clEnqueueMapBuffer(queue, memory(), CL_FALSE, CL_MAP_WRITE, 0, bytes_, 0, nullptr, nullptr, &status);
  check(status, "give back a camera's buffer");
}

}  // namespace modelc::runtime::opencl
