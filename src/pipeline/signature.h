// Recognises the inputs and outputs of openpilot's networks. Inputs that are state are never meant. Every Error names
// the network's file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/pipeline.h"

namespace modelc::pipeline {

constexpr int64_t kImagePlanes = 6;

// nullptr if there is none.
const onnx::NamedType* find_input(const onnx::Network& network, const std::string& name);

// The road image, then the wide one if there is one, each (1, 6n, H/2, W/2). Empty for a policy.
std::vector<onnx::NamedType> image_inputs(const onnx::Network& network);

// The (2, 6, H/2, W/2) input of a graph that keeps its own history.
std::optional<onnx::NamedType> warped_pair_input(const onnx::Network& network);

// The size that frames are warped to for either of those, which must be `given`, if there is one.
ImageSize warp_size_for(const onnx::Network& network, const onnx::NamedType& image, std::optional<ImageSize> given);

// (1, D, 8)
std::optional<onnx::NamedType> desire_input(const onnx::Network& network);

// (1, F, ...)
std::optional<onnx::NamedType> features_input(const onnx::Network& network);

// The output named `outputs`, or else the only one that is not state.
const ir::Output& main_output(const onnx::Network& network);

// Where the main output of `producer` holds one row of `features`, which is an input of `consumer`.
artifact::OutputSlice hidden_state_slice(const onnx::Network& producer, const onnx::Network& consumer,
                                         const onnx::NamedType& features);

// Throws Error unless both have inputs of the same names and shapes.
void check_same_inputs(const onnx::Network& first, const onnx::Network& second);

}  // namespace modelc::pipeline
