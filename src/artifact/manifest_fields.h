// The JSON keys of the manifest, listed once for both reading and writing. They are part of the format: only append.
#pragma once

#include <array>
#include <string_view>

#include "artifact/manifest.h"

namespace modelc::artifact {

// In the order of each enumeration.
constexpr auto enumerator_names(ModelType /*tag*/) { return kModelTypeNames; }
constexpr std::array<std::string_view, 3> enumerator_names(Phase /*tag*/) { return {"warp", "after_warp", "policy"}; }
constexpr std::array<std::string_view, 4> enumerator_names(Argument::Space /*tag*/) {
  return {"buffer", "arena", "weights", "image"};
}

void visit_fields(ImageSize& size, auto&& field) {
  field("width", size.width);
  field("height", size.height);
}

void visit_fields(Ring& ring, auto&& field) {
  field("axis", ring.axis);
  field("head", ring.head);
}

void visit_fields(Buffer& buffer, auto&& field) {
  field("name", buffer.name);
  field("dtype", buffer.type.dtype);
  field("shape", buffer.type.shape);
  field("ring", buffer.ring);
}

void visit_fields(Port& port, auto&& field) {
  field("name", port.name);
  field("buffer", port.buffer);
  field("optional", port.optional);
}

void visit_fields(FramePort& port, auto&& field) {
  field("name", port.name);
  field("matrix_name", port.matrix_name);
  field("pixels_buffer", port.pixels_buffer);
  field("layout_buffer", port.layout_buffer);
  field("matrix_buffer", port.matrix_buffer);
}

void visit_fields(NamedShape& named, auto&& field) {
  field("name", named.name);
  field("shape", named.shape);
}

void visit_fields(OutputSlice& slice, auto&& field) {
  field("name", slice.name);
  field("start", slice.start);
  field("stop", slice.stop);
}

void visit_fields(NetworkMetadata& network, auto&& field) {
  field("role", network.role);
  field("input_shapes", network.input_shapes);
  field("output_shapes", network.output_shapes);
  field("output_slices", network.output_slices);
  field("model_checkpoint", network.model_checkpoint);
}

void visit_fields(Streams& streams, auto&& field) {
  field("count", streams.count);
  field("idle_buffer", streams.idle_buffer);
}

void visit_fields(Interface& interface, auto&& field) {
  field("model_type", interface.model_type);
  field("frame_skip", interface.frame_skip);
  field("image_history_pipeline", interface.image_history_pipeline);
  field("policy_order", interface.policy_order);
  field("behavior_version", interface.behavior_version);
  field("cameras", interface.cameras);
  field("networks", interface.networks);
  field("frames", interface.frames);
  field("warped_buffer", interface.warped_buffer);
  field("inputs", interface.inputs);
  field("outputs", interface.outputs);
  field("feature_delay", interface.feature_delay);
  field("streams", interface.streams);
}

void visit_fields(Argument& argument, auto&& field) {
  field("space", argument.space);
  field("buffer", argument.buffer);
  field("offset", argument.offset);
}

void visit_fields(Image& image, auto&& field) {
  field("dtype", image.dtype);
  field("size", image.size);
  field("contents", image.contents);
}

void visit_fields(ImageReads& reads, auto&& field) {
  field("all", reads.all);
  field("gated", reads.gated);
}

void visit_fields(Strip& strip, auto&& field) {
  field("argument", strip.argument);
  field("image_bytes", strip.image_bytes);
  field("step", strip.step);
  field("lead", strip.lead);
  field("bytes", strip.bytes);
}

void visit_fields(Bands& bands, auto&& field) {
  field("tasks", bands.tasks);
  field("per_image", bands.per_image);
  field("read", bands.read);
  field("written", bands.written);
}

void visit_fields(MappedMatrix& matrix, auto&& field) {
  field("argument", matrix.argument);
  field("rows", matrix.rows);
  field("columns", matrix.columns);
}

void visit_fields(Launch& launch, auto&& field) {
  field("symbol", launch.symbol);
  field("arguments", launch.arguments);
  field("tasks", launch.tasks);
  field("bands", launch.bands);
  field("description", launch.description);
  field("source_nodes", launch.source_nodes);
  field("flops", launch.flops);
  field("bytes", launch.bytes);
  field("threads", launch.threads);
  field("shared_bytes", launch.shared_bytes);
  field("image_reads", launch.image_reads);
  field("program", launch.program);
  field("matrices", launch.matrices);
}

void visit_fields(ProgramSize& size, auto&& field) {
  field("source_bytes", size.source_bytes);
  field("binary_bytes", size.binary_bytes);
}

void visit_fields(Stage& stage, auto&& field) {
  field("name", stage.name);
  field("phase", stage.phase);
  field("target", stage.target);
  field("architecture", stage.architecture);
  field("features", stage.features);
  field("code_section", stage.code_section);
  field("weights_section", stage.weights_section);
  field("arena_bytes", stage.arena_bytes);
  field("scratch_bytes", stage.scratch_bytes);
  field("launches", stage.launches);
  field("device", stage.device);
  field("binary_section", stage.binary_section);
  field("binary_driver", stage.binary_driver);
  field("images", stage.images);
  field("images_section", stage.images_section);
  field("nvrtc_version", stage.nvrtc_version);
  field("simulates", stage.simulates);
  field("programs", stage.programs);
}

void visit_fields(SourceFile& source, auto&& field) {
  field("role", source.role);
  field("name", source.name);
  field("bytes", source.bytes);
  field("hash", source.hash);
}

void visit_fields(Provenance& provenance, auto&& field) {
  field("compiler_version", provenance.compiler_version);
  field("precision", provenance.precision);
  field("cpu", provenance.cpu);
  field("sources", provenance.sources);
}

void visit_fields(KernelSketch& sketch, auto&& field) {
  field("name", sketch.name);
  field("stage", sketch.stage);
  field("launch", sketch.launch);
  field("place", sketch.place);
  field("dtype", sketch.dtype);
  field("elements", sketch.elements);
  field("sums", sketch.sums);
  field("suspect_from", sketch.suspect_from);
  field("wrong_from", sketch.wrong_from);
}

void visit_fields(SelfTest& test, auto&& field) {
  field("steps", test.steps);
  field("camera", test.camera);
  field("tolerance", test.tolerance);
  field("section", test.section);
  field("kernels", test.kernels);
}

void visit_fields(Section& section, auto&& field) {
  field("name", section.name);
  field("offset", section.offset);
  field("bytes", section.bytes);
  field("hash", section.hash);
}

void visit_fields(Manifest& manifest, auto&& field) {
  field("interface", manifest.interface);
  field("buffers", manifest.buffers);
  field("stages", manifest.stages);
  field("provenance", manifest.provenance);
  field("self_test", manifest.self_test);
  field("checked", manifest.checked);
  field("sections", manifest.sections);
}

}  // namespace modelc::artifact
