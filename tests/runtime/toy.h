// A small hand-made artifact with all the parts of a driving one, so that the runtime is tested without the compiler.
//   warp:   warped = {first luma, last luma, last chroma, matrix[0] > 0}
//   images: pushes warped[0] and warped[1] into `ring`
//   policy: model = carry = gain * {1, 2, 4, 8} + carry + warped + bias
#pragma once

#include <array>
#include <map>

#include "artifact/writer.h"
#include "base/cpu_features.h"
#include "base/helpers.h"
#include "base/process.h"
#include "runtime/self_test.h"

namespace modelc::test {

using Floats = std::array<float, 4>;
using Warped = std::array<uint8_t, 4>;

inline const std::string& toy_code(const std::string& definitions) {
  static std::map<std::string, std::string> built;
  if (built.contains(definitions)) return built[definitions];
  const TemporaryDirectory directory;
  const std::string source = directory.write("toy.c", definitions + "\n#include \"runtime/toy_kernels.c\"\n");
  const ProcessResult result =
      run_process({"cc", "-O1", "-shared", "-fPIC", "-nostdlib", "-I", MODELC_TESTS_DIR, source, "-o", source + ".so"});
  if (result.status != 0) fail("{}", result.output);
  return built[definitions] = content_of(source + ".so");
}

inline artifact::Manifest toy_manifest() {
  using namespace artifact;
  const auto named = [](const char* name) { return Argument{Argument::Space::Buffer, name}; };
  const auto stage = [](const char* name, Phase phase, std::vector<Launch> launches) {
    return Stage{name, phase, "cpu", host_architecture(), {}, "code", "weights", 128, 4, std::move(launches)};
  };
  const Argument sum{Argument::Space::Arena, "", 64};
  const Argument weights{Argument::Space::Weights, "", 4};
  Manifest manifest;
  manifest.interface = {.model_type = artifact::ModelType::Supercombo,
                        .cameras = {{4, 2}},
                        .networks = {{.role = "model", .output_slices = {{"plan", 0, 3}, {"lead", 3, 4}}}},
                        .frames = {{"frame", "tfm", "pixels", "layout", "matrix"}},
                        .warped_buffer = "warped",
                        .inputs = {{"gain", "gain"}, {"carry", "carry", true}},
                        .outputs = {{"model", "out"}}};
  manifest.buffers = {{"layout", {DType::I32, {4}}}, {"matrix", {DType::F32, {3, 3}}},
                      {"warped", {DType::U8, {4}}},  {"ring", {DType::U8, {2, 3}}, Ring{1, "head"}},
                      {"head", {DType::I32, {1}}},   {"gain", {DType::F32, {1, 2, 2}}},
                      {"carry", {DType::F32, {4}}},  {"out", {DType::F32, {1, 4}}}};
  manifest.stages = {
      stage("warp", Phase::Warp, {{"warp", {named("pixels"), named("layout"), named("matrix"), named("warped")}}}),
      stage("images", Phase::AfterWarp, {{"push", {named("warped"), named("ring"), named("head")}}}),
      stage("policy", Phase::Policy,
            {{"mix", {named("gain"), weights, named("carry"), named("warped"), sum}, 4, {}, "mixing", {"a\nb"}, 16, 64},
             {"emit", {sum, named("out"), named("carry")}, 4}})};
  return manifest;
}

struct ToyOptions {
  artifact::Manifest manifest = toy_manifest();
  std::string definitions = "#define BIAS 0";
  std::vector<std::byte> self_test{};  // the section "self_test"
};

inline std::string write_toy(const std::string& path, const ToyOptions& options = {}) {
  constexpr std::array<float, 5> kCubes = {0, 1, 8, 64, 512};
  artifact::Writer writer(path);
  writer.add_section("code", bytes_of(toy_code(options.definitions)));
  writer.add_section("weights", std::as_bytes(std::span(kCubes)));
  writer.add_section("self_test", options.self_test);
  writer.seal(options.manifest);
  writer.commit();
  return path;
}

// The toy with a self-test of its own outputs.
inline ToyOptions self_tested_toy() {
  const TemporaryDirectory directory;
  ToyOptions options;
  options.manifest.self_test = {3, {4, 2}, 1e-4, "self_test"};
  runtime::Model model((artifact::Reader(write_toy(directory.file("toy"), options))));
  options.self_test = runtime::sample_outputs(run_self_test_steps(model, *options.manifest.self_test));
  return options;
}

// A packed 4x2 frame that warps to {first, first + 7, first + 11, 0}.
inline std::array<uint8_t, 12> toy_pixels(uint8_t first) {
  std::array<uint8_t, 12> pixels{};
  for (uint8_t& pixel : pixels) pixel = first++;
  return pixels;
}

inline Floats toy_policy(runtime::Model& model, const Floats& gain) {
  Floats result{};
  const std::array<std::span<const std::byte>, 2> inputs = {std::as_bytes(std::span(gain)), {}};
  const std::array<std::span<std::byte>, 1> outputs = {std::as_writable_bytes(std::span(result))};
  model.policy(inputs, outputs);
  return result;
}

inline void toy_warp(runtime::Model& model, uint8_t first, float matrix_corner = 0) {
  const auto pixels = toy_pixels(first);
  const runtime::Frame frame{std::as_bytes(std::span(pixels)), packed_layout({4, 2}), {matrix_corner}};
  model.warp({&frame, 1});
}

}  // namespace modelc::test
