#pragma once

#include <deque>
#include <string>
#include <vector>

#include "modelc/modelc.h"
#include "runtime/model.h"

// What stands behind the C API's handle. The pointers that it gives out lead into the model's manifest.
struct modelc_model {
  modelc_model(const modelc::artifact::Reader& file, const modelc::runtime::Options& options);

  modelc::runtime::Model model;
  std::string description;
  std::vector<std::byte> self_test;

  std::vector<modelc_tensor_info> input_infos;
  std::vector<modelc_tensor_info> output_infos;
  std::optional<modelc_tensor_info> warped_info;
  std::deque<std::vector<modelc_slice>> slices;

  // Room for the arguments of a call, so that converting them allocates nothing.
  std::vector<modelc::runtime::Frame> frames;
  std::vector<std::span<const std::byte>> inputs;
  std::vector<std::span<std::byte>> outputs;
};

namespace modelc::runtime {

// Ports never have the two types that the C API lacks, F16 and BF16.
modelc_dtype to_c_dtype(DType dtype);
DType from_c_dtype(modelc_dtype dtype);

}  // namespace modelc::runtime
