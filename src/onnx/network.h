#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "artifact/manifest.h"
#include "base/input_file.h"
#include "base/tensor.h"
#include "graph/graph.h"
#include "onnx/limits.h"

namespace modelc::onnx {

struct ImportOptions {
  std::map<std::string, Shape> shapes;      // for inputs with symbolic dimensions, which are otherwise 1
  std::map<std::string, Tensor> constants;  // inputs fixed at compile time
  Limits limits{};
};

struct NamedType {
  std::string name;
  TensorType type;  // as computed: F32 where the file says F16 or BF16
};

// One ONNX file in the IR. Constants point into the mapped file, and keep it open.
struct Network {
  std::string path;
  std::vector<NamedType> inputs;  // in the file's order, unused ones included
  ir::Graph graph;                // its Inputs and outputs have the file's names; outputs are in the file's order
  std::vector<artifact::OutputSlice> output_slices;  // bounds resolved against the output that they slice
  std::optional<std::string> model_checkpoint;
  bool has_float16_weights = false;
  int64_t file_bytes = 0;  // this and the hash include external data
  std::string file_hash;
};

// Reads `path`, whole or chunked. An Error names the file; for an unsupported model it lists every missing operator.
Network import_network(const std::string& path, const ImportOptions& options = {});

// The same for a model that is already in memory, which then cannot have external data.
Network import_network(const MappedFile& content, const ImportOptions& options = {});

artifact::NetworkMetadata metadata_of(const Network& network, std::string role);

}  // namespace modelc::onnx
