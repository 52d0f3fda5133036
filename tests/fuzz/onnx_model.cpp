// The ONNX importer gives a graph that can be evaluated, or throws Error.
// `tools/node_tests.py --export FOLDER` writes seeds.
#include <cstdint>
#include <memory>

#include "base/error.h"
#include "graph/evaluator.h"
#include "onnx/network.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace modelc;
  // Small limits keep every run short, and are reached often.
  const onnx::ImportOptions options{
      .limits = {.nodes = 500, .operations = 2000, .elements = 4096, .table_elements = 4096, .folded_bytes = 1 << 22}};
  const MappedFile content{{std::shared_ptr<void>(), reinterpret_cast<const std::byte*>(data)},
                           static_cast<int64_t>(size)};
  onnx::Network network;
  try {
    network = onnx::import_network(content, options);
  } catch (const Error&) {
    return 0;
  }
  ir::Buffers buffers;
  ir::evaluate(network.graph, buffers);
  return 0;
}
