#include "compiler/trial.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/random_stream.h"

namespace modelc::compiler {
namespace {

// Apart from those of the stored self-test, which count from 0.
constexpr uint64_t kFirstTrialSeed = 1000;

Tensor random_tensor(const TensorType& type, bool both_signs, RandomStream& random) {
  double lowest = 0;
  double width = 2;
  if (type.dtype == DType::U8) {
    width = 256;
  } else if (is_float(type.dtype)) {
    lowest = both_signs ? -1 : 0;
    width = 1 - lowest;
  } else if (type.dtype != DType::Bool) {
    lowest = both_signs && is_signed_integer(type.dtype) ? -8 : 0;
    width = both_signs ? 16 : 4;
  }
  Tensor values({DType::F32, type.shape});
  for (float& value : std::span(values.mutable_data<float>(), values.elements())) {
    const double drawn = lowest + width * random.fraction();
    value = static_cast<float>(is_float(type.dtype) ? drawn : std::floor(drawn));
  }
  return ir::evaluate(ir::Map{ir::Fn::Cast}, {values}, type);
}

std::set<std::string> written_buffers(const pipeline::Program& program, bool warp_only) {
  std::set<std::string> names;
  for (const pipeline::Stage& stage : program.stages) {
    if (warp_only && stage.phase != artifact::Phase::Warp) continue;
    for (const ir::Output& output : stage.graph.outputs) names.insert(output.buffer);
  }
  return names;
}

Trial whole_step_trial(const pipeline::Program& program, const artifact::Manifest& manifest, bool both_signs) {
  const uint32_t seed = kFirstTrialSeed + (both_signs ? 1 : 0);
  RandomStream random(seed);
  Trial trial{.step = runtime::made_up_step(manifest, runtime::default_camera(manifest.interface), seed),
              .rings_wrap = both_signs};
  // Outputs are filled too, so that a value which no kernel writes is not right by being zero.
  const std::set<std::string> written = written_buffers(program, false);
  for (const artifact::Buffer& buffer : program.buffers) {
    if (written.contains(buffer.name)) trial.state[buffer.name] = random_tensor(buffer.type, both_signs, random);
  }
  for (std::optional<Tensor>& input : trial.step.inputs) {
    if (input && both_signs) input = random_tensor(input->type(), both_signs, random);
  }
  return trial;
}

void add_warp_trials(const artifact::Manifest& manifest, ImageSize camera, std::vector<Trial>& trials) {
  Trial trial{.step = runtime::made_up_step(manifest, camera, kFirstTrialSeed + trials.size()), .warp_only = true};
  trials.push_back(trial);
  // Exact ties on a frame's inside, with the other sides of the frame beyond reach; then the uncalibrated matrix; then
  // a horizon that crosses the image, which gives huge, infinite and NaN coordinates.
  using Matrix = std::array<float, 9>;
  for (const Matrix& matrix :
       {Matrix{1.5F, 0, -9, 0, 0.75F, -6, 0, 0, 1}, Matrix{}, Matrix{900, 0, -7200, 0, 700, -5600, 1, 1, -16}}) {
    for (runtime::Frame& frame : trial.step.frames) {
      frame.layout = packed_layout(camera);
      frame.pixels = frame.pixels.first(frame.layout.used_bytes());
      frame.matrix = matrix;
    }
    trials.push_back(trial);
  }
}

void evaluate_step(const pipeline::Program& program, const runtime::StepData& step, bool warp_only,
                   ir::Buffers& buffers, const ir::ResultFilter& filter) {
  for (size_t i = 0; i < step.frames.size(); ++i) {
    const artifact::FramePort& port = program.interface.frames[i];
    const auto& [pixels, layout, matrix, on_gpu] = step.frames[i];
    buffers[port.pixels_buffer] = step.pixels[i];
    buffers[port.layout_buffer] =
        Tensor::of<int32_t>({DType::I32, {4}}, {layout.width, layout.height, layout.stride, layout.uv_offset});
    buffers[port.matrix_buffer] = Tensor::of({DType::F32, {3, 3}}, std::vector(matrix.begin(), matrix.end()));
  }
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i]) buffers[program.interface.inputs[i].buffer] = *step.inputs[i];
  }
  for (const pipeline::Stage& stage : program.stages) {
    if (!warp_only || stage.phase == artifact::Phase::Warp) ir::evaluate(stage.graph, buffers, filter);
  }
}

void place_ring_heads(runtime::Model& model, bool at_end) {
  for (const artifact::Buffer& buffer : model.manifest().buffers) {
    if (!buffer.ring) continue;
    const auto extent = static_cast<int32_t>(buffer.type.shape[buffer.ring->axis]);
    model.write_buffer(buffer.ring->head, Tensor::of<int32_t>({DType::I32, {1}}, {at_end ? extent - 1 : extent / 2}));
  }
}

}  // namespace

std::vector<Trial> make_trials(const pipeline::Program& program, const artifact::Manifest& manifest) {
  std::vector<Trial> trials{whole_step_trial(program, manifest, false), whole_step_trial(program, manifest, true)};
  for (const ImageSize camera : manifest.interface.cameras) add_warp_trials(manifest, camera, trials);
  return trials;
}

ir::Buffers evaluate_trial(const pipeline::Program& program, const Trial& trial, const ir::ResultFilter& filter) {
  ir::Buffers buffers = trial.state;
  evaluate_step(program, trial.step, trial.warp_only, buffers, filter);
  const std::set<std::string> written = written_buffers(program, trial.warp_only);
  std::erase_if(buffers, [&](const auto& entry) { return !written.contains(entry.first); });
  return buffers;
}

ir::Buffers run_trial(runtime::Model& model, const Trial& trial, const ir::Buffers& wanted) {
  model.reset();
  ir::Buffers results;
  if (trial.warp_only) {
    model.warp(trial.step.frames);
  } else {
    place_ring_heads(model, trial.rings_wrap);
    for (const auto& [name, contents] : trial.state) model.write_buffer(name, contents);
    const std::vector<Tensor> outputs = runtime::run_step(model, trial.step);
    for (size_t i = 0; i < outputs.size(); ++i) results[model.interface().outputs[i].buffer] = outputs[i];
  }
  for (const auto& [name, contents] : wanted) {
    if (!results.contains(name)) results[name] = model.read_buffer(name);
  }
  return results;
}

std::vector<Tensor> evaluate_self_test(const pipeline::Program& program, const artifact::Manifest& manifest,
                                       const artifact::SelfTest& test) {
  ir::Buffers buffers;
  for (const artifact::Buffer& buffer : program.buffers) buffers[buffer.name] = Tensor(buffer.type);
  for (int step = 0; step < test.steps; ++step) {
    evaluate_step(program, runtime::made_up_step(manifest, test.camera, step), false, buffers, {});
  }
  std::vector<Tensor> outputs;
  for (const artifact::Port& port : program.interface.outputs) outputs.push_back(buffers.at(port.buffer));
  return outputs;
}

}  // namespace modelc::compiler
