// The part of a Session that loads a stage's kernels, and turns a chain of calls to them into a graph.
#include <array>
#include <map>

#include "artifact/cuda_code.h"
#include "base/error.h"
#include "runtime/cuda/device.h"

namespace modelc::runtime::cuda {
namespace {

using gpu::KernelCall;

// Its tiles reach shared memory as wgmma wants them, with zeros beyond the matrix.
Status encode_map(TensorMap& map, const artifact::MappedMatrix& matrix, Address first) {
  // CUtensorMapDataType, CUtensorMapSwizzle and CUtensorMapL2promotion.
  constexpr int kFloat16 = 6;
  constexpr int kSwizzleOf128Bytes = 3;
  constexpr int kFetch128Bytes = 2;
  if (driver().encode_tensor_map == nullptr) return kNotSupported;
  const std::array extents{static_cast<uint64_t>(matrix.columns), static_cast<uint64_t>(matrix.rows)};
  const uint64_t row_bytes = extents[0] * size_of(DType::F16);
  const std::array<uint32_t, 2> tile{artifact::MappedMatrix::kTileColumns, artifact::MappedMatrix::kTileRows};
  const std::array<uint32_t, 2> steps{1, 1};
  return driver().encode_tensor_map(&map, kFloat16, extents.size(), first, extents.data(), &row_bytes, tile.data(),
                                    steps.data(), 0, kSwizzleOf128Bytes, kFetch128Bytes, 0);
}

Status enqueue(const KernelCall& call, bool overlaps, Address stamp, Handle stream) {
  std::vector<Address> values = call.arguments;
  values.push_back(stamp);
  std::vector<void*> arguments;
  arguments.reserve(values.size());
  for (Address& value : values) arguments.push_back(&value);
  std::vector<TensorMap> maps(call.matrices.size());
  for (size_t i = 0; i < maps.size(); ++i) {
    const artifact::MappedMatrix& matrix = call.matrices[i];
    if (const Status status = encode_map(maps[i], matrix, values[matrix.argument]); status != kSuccess) return status;
    arguments[matrix.argument] = &maps[i];
  }
  if (!overlaps) {
    return driver().launch(call.function, call.blocks, 1, 1, call.threads, 1, 1, call.shared_bytes, stream,
                           arguments.data(), nullptr);
  }
  LaunchAttribute early{LaunchAttribute::kProgrammaticStreamSerialization, {1}};
  const LaunchConfig config{.grid = {static_cast<unsigned>(call.blocks), 1, 1},
                            .block = {static_cast<unsigned>(call.threads), 1, 1},
                            .shared_bytes = static_cast<unsigned>(call.shared_bytes),
                            .stream = stream,
                            .attributes = &early,
                            .attribute_count = 1};
  return driver().launch_with_config(&config, call.function, arguments.data(), nullptr);
}

// Asking each module for a kernel would do, but tools such as compute-sanitizer count every miss as an error.
std::vector<std::string> kernel_names(const std::string& ptx) {
  constexpr std::string_view kEntry = ".entry ";
  std::vector<std::string> names;
  for (size_t start = ptx.find(kEntry); start != std::string::npos; start = ptx.find(kEntry, start)) {
    start += kEntry.size();
    names.push_back(ptx.substr(start, ptx.find('(', start) - start));
  }
  return names;
}

class StageCode {
 public:
  // Takes the machine code if it fits the device, and has the driver build the PTX otherwise.
  StageCode(Session& session, const artifact::Stage& stage, std::span<const std::byte> section);

  // Without its arguments.
  KernelCall call(const artifact::Launch& launch) const;

 private:
  std::map<std::string, Handle> modules_;  // by the name of each kernel
  bool overlaps_ = false;
};

StageCode::StageCode(Session& session, const artifact::Stage& stage, std::span<const std::byte> section)
    : overlaps_(artifact::parse_cuda_architecture(stage.architecture) >= artifact::kFirstOverlappingArchitecture &&
                driver().launch_with_config != nullptr) {
  for (const artifact::CudaModule& code : artifact::split_cuda_modules(section)) {
    Handle module = nullptr;
    if (driver().load_module(&module, code.cubin.data()) != kSuccess) {
      check(driver().load_module(&module, code.ptx.c_str()),
            fmt::format("load kernels for {} on the {}, whose driver is for CUDA {}.{}", stage.architecture,
                        session.device().name, driver().version / 1000, driver().version % 1000 / 10));
    }
    session.own(module, driver().unload_module);
    for (const std::string& name : kernel_names(code.ptx)) modules_[name] = module;
  }
}

KernelCall StageCode::call(const artifact::Launch& launch) const {
  // CUfunction_attribute.
  constexpr int kMostDynamicSharedBytes = 8;
  constexpr int kPreferredSharedPercent = 9;
  KernelCall call{nullptr, launch.tasks, launch.threads, launch.shared_bytes, overlaps_, {}, launch.matrices};
  const auto module = modules_.find(launch.symbol);
  if (module == modules_.end()) fail("its code has no kernel {}", quote(launch.symbol));
  check(driver().get_function(&call.function, module->second, launch.symbol.c_str()), "find a kernel");
  check(driver().set_function_attribute(call.function, kMostDynamicSharedBytes, launch.shared_bytes),
        "give a kernel its shared memory");
  // Two kernels can share a multiprocessor only if they divide its cache alike.
  if (overlaps_) check(driver().set_function_attribute(call.function, kPreferredSharedPercent, 100), "set a kernel up");
  return call;
}

}  // namespace

std::vector<KernelCall> Session::load(const artifact::Stage& stage, std::span<const std::byte> code,
                                      std::span<const artifact::Launch> launches) {
  const StageCode loaded(*this, stage, code);
  std::vector<KernelCall> calls;
  for (const artifact::Launch& launch : launches) calls.push_back(loaded.call(launch));
  return calls;
}

void Session::start_call(const KernelCall& call) const { check(enqueue(call, false, 0, stream_), "start a kernel"); }

Handle Session::record(std::span<const KernelCall> calls, Address stamps) {
  constexpr int kThreadLocalCapture = 1;
  check(driver().begin_capture(stream_, kThreadLocalCapture), "start a graph");
  Status status = kSuccess;
  for (size_t i = 0; i < calls.size() && status == kSuccess; ++i) {
    const Address stamp = stamps == 0 ? 0 : stamps + i * sizeof(uint64_t);
    status = enqueue(calls[i], i > 0 && calls[i].may_start_early, stamp, stream_);
  }
  Handle graph = nullptr;
  const Status ended = driver().end_capture(stream_, &graph);
  if (graph != nullptr) own(graph, driver().destroy_graph);
  check(status, "add a kernel to a graph");
  check(ended, "end a graph");

  Handle executable = nullptr;
  check(driver().instantiate(&executable, graph, 0), "build a graph");
  check(driver().upload_graph(own(executable, driver().destroy_executable), stream_), "upload a graph");
  synchronize();
  return executable;
}

}  // namespace modelc::runtime::cuda
