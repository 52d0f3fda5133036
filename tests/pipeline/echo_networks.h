// Networks that output their inputs, so that a test sees exactly what the pipeline fed them.
#pragma once

#include "graph/tensors.h"
#include "pipeline/pipeline.h"

namespace modelc::graph_testing {

constexpr int64_t kEchoFeatureWidth = 6;

// `outputs` is every input as floats, one after another, each with a slice of its name. If the network has the input
// `seed`, `hidden_state` is that slice.
inline onnx::Network echo_network(const std::string& path, const std::vector<onnx::NamedType>& inputs) {
  onnx::Network network{.path = path, .inputs = inputs};
  ir::Builder builder(network.graph);
  std::vector<ir::Value> parts;
  int64_t end = 0;
  for (const onnx::NamedType& input : inputs) {
    const int64_t count = input.type.elements();
    parts.push_back(builder.cast(builder.reshape(builder.input(input.name, input.type), {1, count}), DType::F32));
    network.output_slices.push_back({input.name == "seed" ? "hidden_state" : input.name, end, end + count});
    end += count;
  }
  builder.output("outputs", builder.concat(parts, 1));
  return network;
}

// Images are 4x2 pixels.
inline std::vector<onnx::NamedType> vision_inputs(int64_t frames = 2) {
  const TensorType image{DType::U8, {1, 6 * frames, 1, 2}};
  return {{"big_img", image}, {"img", image}, {"seed", {DType::F32, {1, kEchoFeatureWidth}}}};
}

inline std::vector<onnx::NamedType> policy_inputs(const Shape& features = {1, 3, kEchoFeatureWidth}) {
  return {{"features_buffer", {DType::F32, features}},
          {"desire_pulse", {DType::F32, {1, 3, 8}}},
          {"traffic_convention", {DType::F32, {1, 2}}}};
}

inline std::vector<onnx::NamedType> joined(std::vector<onnx::NamedType> first,
                                           const std::vector<onnx::NamedType>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline pipeline::Networks echo_supercombo(const std::vector<onnx::NamedType>& policy = policy_inputs()) {
  return {{pipeline::Role::Supercombo, echo_network("super.onnx", joined(vision_inputs(), policy))}};
}

inline pipeline::Networks echo_split(const std::vector<onnx::NamedType>& policy = policy_inputs(), int64_t frames = 2) {
  return {{pipeline::Role::Vision, echo_network("vision.onnx", vision_inputs(frames))},
          {pipeline::Role::Policy, echo_network("policy.onnx", policy)}};
}

}  // namespace modelc::graph_testing
