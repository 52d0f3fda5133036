#include "onnx/network.h"

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "onnx/importer.h"
#include "onnx/output_slices.h"
#include "onnx/signature.h"

namespace modelc::onnx {
namespace {

std::string folder_holding(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

void add_outputs(const proto::Graph& graph, const std::vector<Expr>& values, Emitter& emitter) {
  std::set<std::string_view> names;
  for (size_t i = 0; i < values.size(); ++i) {
    const proto::ValueInfo& output = graph.outputs[i];
    check_output(output, values[i].type());
    if (names.insert(output.name).second) emitter.builder().output(std::string(output.name), values[i].value());
  }
}

// openpilot calls its vector `outputs`; in a stateful model it need not come first.
int64_t sliced_output_length(const ir::Graph& graph) {
  const auto named = std::find_if(graph.outputs.begin(), graph.outputs.end(),
                                  [](const ir::Output& output) { return output.buffer == "outputs"; });
  return graph[(named == graph.outputs.end() ? graph.outputs.front() : *named).value].type.elements();
}

void read_metadata(const proto::Model& model, Network& network) {
  for (const auto& [key, value] : model.metadata) {
    if (key == "model_checkpoint") network.model_checkpoint = value;
    if (key != "output_slices") continue;
    try {
      network.output_slices =
          resolve_slices(unpickle_slices(decode_base64(value)), sliced_output_length(network.graph));
    } catch (const Error& error) {
      fail("output_slices: {}", error.what());
    }
  }
}

void record_provenance(const MappedFile& file, const TensorReader& tensors, Network& network) {
  Hasher hasher;
  hasher.add(file.bytes());
  network.file_bytes = file.size;
  for (const auto& [location, external] : tensors.external_files()) {
    hasher.add(external.bytes());
    network.file_bytes += external.size;
  }
  network.file_hash = to_hex(hasher.value());
  network.has_float16_weights = tensors.mostly_float16();
}

Network read_network(const MappedFile& file, std::optional<std::string> folder, const ImportOptions& options) {
  const std::string_view bytes(reinterpret_cast<const char*>(file.data.get()), file.size);
  const proto::Model model = proto::parse_model(bytes, options.limits);
  if (model.graph.outputs.empty()) fail("its graph has no outputs");

  Network network;
  Emitter emitter(network.graph, options.limits);
  TensorReader tensors(file, std::move(folder), options.limits);
  Importer importer(model, emitter, tensors);
  try {
    BoundInputs inputs = bind_inputs(model.graph, options, emitter);
    network.inputs = std::move(inputs.variables);
    add_outputs(model.graph, importer.lower_model(inputs.values), emitter);
  } catch (const Error&) {
    // Only now, so that an operator in a branch that is never taken does no harm.
    importer.refuse_missing_operators();
    throw;
  }
  read_metadata(model, network);
  record_provenance(file, tensors, network);
  return network;
}

}  // namespace

Network import_network(const std::string& path, const ImportOptions& options) {
  const MappedFile file = map_file(path);
  try {
    Network network = read_network(file, folder_holding(path), options);
    network.path = path;
    return network;
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

Network import_network(const MappedFile& content, const ImportOptions& options) {
  return read_network(content, std::nullopt, options);
}

artifact::NetworkMetadata metadata_of(const Network& network, std::string role) {
  artifact::NetworkMetadata metadata{
      .role = std::move(role), .output_slices = network.output_slices, .model_checkpoint = network.model_checkpoint};
  for (const NamedType& input : network.inputs) metadata.input_shapes.push_back({input.name, input.type.shape});
  for (const ir::Output& output : network.graph.outputs) {
    metadata.output_shapes.push_back({output.buffer, network.graph[output.value].type.shape});
  }
  return metadata;
}

}  // namespace modelc::onnx
