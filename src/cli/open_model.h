#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/c_model.h"

namespace modelc::cli {

// What the commands that run an artifact have in common.
struct ModelOptions {
  std::string artifact;
  int threads = 0;
  std::optional<ImageSize> camera{};  // the artifact's first, if not given
  std::string device{};
  std::string warp_device{};
};

using ModelHandle = std::unique_ptr<modelc_model, void (*)(modelc_model*)>;

// modelc_open(), with a failure thrown as an Error.
ModelHandle open_model(const ModelOptions& options);

// Throws the C API's last error, after `context`, unless `status` is MODELC_OK.
void expect_ok(modelc_status status, std::string_view context);

ImageSize chosen_camera(const ModelOptions& options, const modelc_model& model);
TensorType type_of(const modelc_tensor_info& info);
modelc_frame to_c_frame(const runtime::Frame& frame);

}  // namespace modelc::cli
