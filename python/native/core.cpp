// modelc._core: the C API on Python's buffers. modelc/_model.py has the public face, and checks types and shapes.
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <cstring>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "modelc/modelc.h"

namespace modelc::python {
namespace {

namespace nb = nanobind;

// Raises the exception of modelc._errors that stands for `status`.
[[noreturn]] void raise(modelc_status status, const char* message) {
  const char* name = status == MODELC_INVALID_ARGUMENT    ? "InvalidArgument"
                     : status == MODELC_NON_FINITE_OUTPUT ? "NonFiniteOutput"
                                                          : "Error";
  const nb::object type = nb::module_::import_("modelc._errors").attr(name);
  // Paths and a model's names need not be UTF-8.
  PyErr_SetObject(type.ptr(), nb::bytes(message).attr("decode")("utf-8", "replace").ptr());
  throw nb::python_error();
}

// An object's memory, which can be neither freed nor resized while this lives. Made and destroyed under the GIL.
class HeldBuffer {
 public:
  HeldBuffer(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags | PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
  }
  HeldBuffer(const HeldBuffer&) = delete;
  HeldBuffer& operator=(const HeldBuffer&) = delete;
  ~HeldBuffer() { PyBuffer_Release(&view_); }

  void* data() const { return view_.buf; }
  size_t bytes() const { return static_cast<size_t>(view_.len); }

 private:
  Py_buffer view_{};
};

// One call's arguments as the C API takes them, and the buffers that they point into.
class Arguments {
 public:
  // Each is (pixels, width, height, stride, chroma offset, nine float32).
  std::vector<modelc_frame> frames(const nb::list& given) {
    std::vector<modelc_frame> result;
    for (const nb::handle frame : given) {
      const HeldBuffer& pixels = held_.emplace_back(frame[0], 0);
      const HeldBuffer matrix(frame[5], 0);
      modelc_frame& converted = result.emplace_back();
      if (matrix.bytes() != sizeof(converted.matrix)) raise(MODELC_INVALID_ARGUMENT, "a matrix is not nine float32");
      converted.struct_size = sizeof(modelc_frame);
      converted.data = pixels.data();
      converted.bytes = pixels.bytes();
      converted.width = layout_field(frame[1]);
      converted.height = layout_field(frame[2]);
      converted.stride = layout_field(frame[3]);
      converted.uv_offset = layout_field(frame[4]);
      std::memcpy(converted.matrix, matrix.data(), matrix.bytes());
    }
    return result;
  }

  std::vector<modelc_input> inputs(const nb::list& given) { return arrays<modelc_input>(given, 0); }
  std::vector<modelc_output> outputs(const nb::list& given) { return arrays<modelc_output>(given, PyBUF_WRITABLE); }

 private:
  static int32_t layout_field(nb::handle value) {
    int32_t number = 0;
    if (!nb::try_cast(value, number)) {
      raise(MODELC_INVALID_ARGUMENT, "a frame's width, height, stride and uv_offset must be 32-bit integers");
    }
    return number;
  }

  template <typename Array>
  std::vector<Array> arrays(const nb::list& given, int flags) {
    std::vector<Array> result;
    for (const nb::handle array : given) {
      if (array.is_none()) {
        result.push_back({nullptr, 0});
      } else {
        const HeldBuffer& buffer = held_.emplace_back(array, flags);
        result.push_back({buffer.data(), buffer.bytes()});
      }
    }
    return result;
  }

  std::list<HeldBuffer> held_;
};

// An open artifact. Calls release the GIL, and those from several threads take turns.
class Handle {
 public:
  Handle(const nb::bytes& path, int32_t threads, const char* device, const char* warp_device) {
    const modelc_options options{sizeof(modelc_options), threads, device, warp_device};
    const char* path_text = path.c_str();
    run([&] { return modelc_open(path_text, &options, &model_); });
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    // A forked child has none of the threads that closing would wait for.
    if (getpid() == process_) modelc_close(model_);
  }

  void close() {
    run([&] {
      modelc_close(model_);
      model_ = nullptr;
      return MODELC_OK;
    });
  }

  // These two are for the moment after opening, before any other thread has the model.
  const char* describe() const { return modelc_describe(model_); }
  nb::list warped_shape() const {
    nb::list shape;
    const modelc_tensor_info* info = modelc_warped_info(model_);
    for (size_t i = 0; info != nullptr && i < info->rank; ++i) shape.append(info->shape[i]);
    return shape;
  }

  void step(const nb::list& given_frames, const nb::list& given_inputs, const nb::list& given_outputs) {
    Arguments arguments;
    const auto frames = arguments.frames(given_frames);
    const auto inputs = arguments.inputs(given_inputs);
    const auto outputs = arguments.outputs(given_outputs);
    call(modelc_step, frames.data(), frames.size(), inputs.data(), inputs.size(), outputs.data(), outputs.size());
  }

  void warp(const nb::list& given_frames) {
    Arguments arguments;
    const auto frames = arguments.frames(given_frames);
    call(modelc_warp, frames.data(), frames.size());
  }

  void policy(const nb::list& given_inputs, const nb::list& given_outputs) {
    Arguments arguments;
    const auto inputs = arguments.inputs(given_inputs);
    const auto outputs = arguments.outputs(given_outputs);
    call(modelc_policy, inputs.data(), inputs.size(), outputs.data(), outputs.size());
  }

  void read_warped(nb::handle images) { call_on_buffer(modelc_read_warped, images, PyBUF_WRITABLE); }
  void supply_warped(nb::handle images) { call_on_buffer(modelc_supply_warped, images, 0); }
  void register_memory(nb::handle memory) { call_on_buffer(modelc_register_memory, memory, 0); }
  void unregister_memory(nb::handle memory) { call(modelc_unregister_memory, HeldBuffer(memory, 0).data()); }
  void reset() { call(modelc_reset); }
  void verify() { call(modelc_verify); }

 private:
  template <typename Body>
  void run(const Body& body) {
    if (getpid() != process_) raise(MODELC_FAILED, "the model was loaded before a fork; load it again in this process");
    modelc_status status = MODELC_OK;
    {
      const nb::gil_scoped_release release;
      const std::lock_guard lock(mutex_);
      status = body();
    }
    if (status != MODELC_OK) raise(status, modelc_last_error());
  }

  template <typename Function, typename... Values>
  void call(Function function, Values... values) {
    bool is_open = false;
    run([&] {
      is_open = model_ != nullptr;
      return is_open ? function(model_, values...) : MODELC_OK;
    });
    if (!is_open) raise(MODELC_INVALID_ARGUMENT, "the model is closed");
  }

  template <typename Function>
  void call_on_buffer(Function function, nb::handle object, int flags) {
    const HeldBuffer buffer(object, flags);
    call(function, buffer.data(), buffer.bytes());
  }

  modelc_model* model_ = nullptr;
  pid_t process_ = getpid();
  std::mutex mutex_;
};

}  // namespace
}  // namespace modelc::python

NB_MODULE(_core, module) {
  using modelc::python::Handle;
  // A daemon may well exit with its model still open.
  nanobind::set_leak_warnings(false);
  module.def("version", modelc_version);
  nanobind::class_<Handle>(module, "Handle")
      .def(nanobind::init<const nanobind::bytes&, int32_t, const char*, const char*>())
      .def("close", &Handle::close)
      .def("describe", &Handle::describe)
      .def("warped_shape", &Handle::warped_shape)
      .def("step", &Handle::step)
      .def("warp", &Handle::warp)
      .def("policy", &Handle::policy)
      .def("read_warped", &Handle::read_warped)
      .def("supply_warped", &Handle::supply_warped)
      .def("register_memory", &Handle::register_memory)
      .def("unregister_memory", &Handle::unregister_memory)
      .def("reset", &Handle::reset)
      .def("verify", &Handle::verify);
}
