#pragma once

#include "artifact/manifest.h"

namespace modelc::test {

// A manifest that uses every field, for the sections "code", "weights" and "self_test". Its code is never run.
inline artifact::Manifest sample_manifest() {
  using namespace artifact;
  using Space = Argument::Space;
  Manifest manifest;
  manifest.interface = {
      .model_type = artifact::ModelType::Supercombo,
      .frame_skip = 4,
      .image_history_pipeline = "warp",
      .policy_order = {"policy"},
      .behavior_version = "v\"1\n",
      .cameras = {{8, 4}},
      .networks = {{"model", {{"img", {1, 2}}}, {{"outputs", {1, 4}}}, {{"z", 0, 1}, {"a", 1, 4}}, "c"}},
      .frames = {{"frame", "tfm", "pixels", "layout", "matrix"}},
      .warped_buffer = "warped",
      .inputs = {{"prev_feat", "in", true}},
      .outputs = {{"model", "out"}}};
  manifest.buffers = {{"layout", {DType::I32, {4}}}, {"matrix", {DType::F32, {3, 3}}},
                      {"warped", {DType::U8, {4}}},  {"in", {DType::F32, {4}}},
                      {"out", {DType::F32, {1, 4}}}, {"ring", {DType::F16, {2, 3}}, Ring{1, "head"}},
                      {"head", {DType::I32, {1}}}};
  const Launch launch{
      "k0", {{Space::Buffer, "pixels"}, {Space::Arena, "", 64}, {Space::Weights, "", 8}}, 3, {}, "d", {"n"}, 5, 6};
  manifest.stages = {{"warp", Phase::Warp, "cpu", "x86-64", {"avx2"}, "code", "weights", 128, 64, {launch}}};
  manifest.provenance = {"0.1.0", "fp32", "native", {{"model", "m.onnx", 7, "00"}}};
  manifest.self_test = {2, {8, 4}, 1e-3, "self_test"};
  manifest.checked = true;
  return manifest;
}

}  // namespace modelc::test
