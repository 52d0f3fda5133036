#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/bounds.h"
#include "codegen/compiled_stage.h"

namespace modelc::check {

// The part of a launch that stores one value. A launch that does independent work side by side has several.
struct ShippedKernel {
  size_t stage = 0;   // in the manifest
  size_t launch = 0;  // in the stage
  std::string stage_name;
  std::string description;
  std::vector<std::string> source_nodes;
  int64_t flops = 0;

  std::shared_ptr<const ir::Graph> graph;
  ir::Value root = 0;
  std::vector<ir::Value> computed{};    // ascending; the root is last
  std::vector<size_t> producers{};      // the kernels of its stage whose results it reads
  std::vector<ir::Value> last_reads{};  // results that no later kernel reads

  codegen::Location location{};
  std::optional<codegen::BufferPlace> place{};  // if the result goes to a named buffer
  Arithmetic arithmetic{};
  bool reads_half_images = false;
  std::shared_ptr<const ShippedKernel> inner_half{};  // the part whose result it hands on as a half, to itself

  const TensorType& type() const { return (*graph)[root].type; }
  bool stores_halves() const { return location.dtype == DType::F16; }
  bool stores_half_image() const {
    return stores_halves() && location.argument.space == artifact::Argument::Space::Image;
  }

  // For a message: "kernel 3 of the policy stage (matmul 32x64x64, from node 'fc1')".
  std::string name() const;
};

// Whether any of its operations has_steps().
bool takes_steps(const ShippedKernel& kernel);

// All kernels of a step, in the order in which they run. There is a plan for each of the manifest's stages.
std::vector<ShippedKernel> list_kernels(const artifact::Manifest& manifest, std::span<const codegen::StagePlan> plans,
                                        codegen::Precision precision);

}  // namespace modelc::check
