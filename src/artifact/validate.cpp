#include "artifact/validate.h"

#include <algorithm>
#include <map>
#include <set>

#include "artifact/header.h"
#include "base/error.h"
#include "base/nv12.h"

namespace modelc::artifact {
namespace {

class ManifestValidator {
 public:
  explicit ManifestValidator(const Manifest& manifest) : manifest_(manifest) {}

  void check_sections(int64_t sections_end) const {
    std::set<std::string_view> names;
    int64_t end = kHeaderBytes;
    for (const Section& section : manifest_.sections) {
      if (section.name.empty() || !names.insert(section.name).second) {
        fail("section {} has no name of its own", quote(section.name));
      }
      if (section.offset != round_up(end, kAlignment) || section.bytes > sections_end - section.offset) {
        fail("section {} is out of place", quote(section.name));
      }
      end = section.offset + section.bytes;
    }
    if (end != sections_end) fail("the sections end at byte {}, but the manifest starts at {}", end, sections_end);
  }

  void check_buffers() {
    int64_t total = 0;
    for (const Buffer& buffer : manifest_.buffers) {
      if (!buffers_.emplace(buffer.name, &buffer).second) fail("two buffers are named {}", quote(buffer.name));
      total += buffer.type.bytes();
      if (total > kMostMemoryBytes) fail("the buffers take more than {} bytes", kMostMemoryBytes);
    }
    for (const Buffer& buffer : manifest_.buffers) {
      if (!buffer.ring) continue;
      if (buffer.ring->axis >= buffer.type.rank())
        fail("ring {} has no axis {}", quote(buffer.name), buffer.ring->axis);
      const std::optional<Streams>& streams = manifest_.interface.streams;
      if (streams && buffer.ring->axis == 0) fail("ring {} runs across the streams", quote(buffer.name));
      expect_type(buffer.ring->head, {DType::I32, streams ? Shape{streams->count, 1} : Shape{1}});
    }
  }

  void check_interface() {
    const Interface& interface = manifest_.interface;
    for (const ImageSize camera : interface.cameras) check_frame_size(camera);
    for (const FramePort& frame : interface.frames) {
      if (buffers_.contains(frame.pixels_buffer) || !pixels_.insert(frame.pixels_buffer).second) {
        fail("two buffers are named {}", quote(frame.pixels_buffer));
      }
      expect_type(frame.layout_buffer, {DType::I32, {4}});
      expect_type(frame.matrix_buffer, {DType::F32, {3, 3}});
    }
    if (!interface.frames.empty() || !interface.warped_buffer.empty()) plain_buffer(interface.warped_buffer);
    check_ports(interface.inputs);
    check_ports(interface.outputs);
    if (interface.streams) check_streams(*interface.streams);
  }

  void check_stage(const Stage& stage) const {
    if (stage.arena_bytes > kMostMemoryBytes || stage.scratch_bytes > kMostMemoryBytes) {
      fail("stage {} takes more than {} bytes", quote(stage.name), kMostMemoryBytes);
    }
    if (!stage.launches.empty() || !stage.code_section.empty()) section_bytes(stage.code_section);
    const int64_t weights_bytes = stage.weights_section.empty() ? -1 : section_bytes(stage.weights_section);
    if (!stage.binary_section.empty()) section_bytes(stage.binary_section);
    check_images(stage);
    check_programs(stage);
    for (const Launch& launch : stage.launches) {
      const ImageReads reads = launch.image_reads;
      if (std::max(reads.all, reads.gated) > INT32_MAX) fail("kernel {} reads too many images", quote(launch.symbol));
      for (const Argument& argument : launch.arguments) {
        if (argument.offset > extent_of(argument, stage, weights_bytes)) {
          fail("an argument of kernel {} points outside its memory", quote(launch.symbol));
        }
      }
      for (const MappedMatrix& matrix : launch.matrices) check_matrix(stage, launch, matrix);
    }
    check_bands(stage);
  }

  void check_self_test(const SelfTest& test) const {
    if (test.steps < 1 || test.steps > kMostSelfTestSteps) fail("the self-test has {} steps", test.steps);
    if (!manifest_.interface.frames.empty()) check_frame_size(test.camera);
    section_bytes(test.section);
    for (const KernelSketch& sketch : test.kernels) {
      if (!is_possible(sketch)) fail("the sketch of {} does not fit its stage", quote(sketch.name));
    }
  }

 private:
  const Buffer& buffer_named(const std::string& name) const {
    const auto found = buffers_.find(name);
    if (found == buffers_.end()) fail("there is no buffer {}", quote(name));
    return *found->second;
  }

  const Buffer& plain_buffer(const std::string& name) const {
    const Buffer& buffer = buffer_named(name);
    if (buffer.ring) fail("buffer {} must not be a ring", quote(name));
    return buffer;
  }

  void expect_type(const std::string& name, const TensorType& type) const {
    const TensorType& found = plain_buffer(name).type;
    if (found != type) fail("buffer {} is {}, not {}", quote(name), to_string(found), to_string(type));
  }

  void check_ports(const std::vector<Port>& ports) const {
    std::set<std::string_view> names;
    for (const Port& port : ports) {
      if (!names.insert(port.name).second) fail("two inputs or outputs are named {}", quote(port.name));
      const DType dtype = plain_buffer(port.buffer).type.dtype;
      if (dtype != compute_type(dtype)) fail("{} is {}, which callers never see", quote(port.name), name_of(dtype));
    }
  }

  void check_streams(const Streams& streams) const {
    const Interface& interface = manifest_.interface;
    if (streams.count < 1 || streams.count > kMostStreams) fail("it has {} streams", streams.count);
    if (interface.frames.empty() || interface.frames.size() % streams.count != 0) {
      fail("{} frames cannot be shared among {} streams", interface.frames.size(), streams.count);
    }
    expect_type(streams.idle_buffer, {DType::Bool, {streams.count}});
    std::set<std::string_view> of_frames;
    for (const FramePort& frame : interface.frames) of_frames.insert({frame.layout_buffer, frame.matrix_buffer});
    for (const Port& port : interface.inputs) of_frames.erase(port.buffer);
    for (const Port& port : interface.outputs) of_frames.erase(port.buffer);
    of_frames.erase(interface.warped_buffer);
    for (const Buffer& buffer : manifest_.buffers) {
      if (of_frames.contains(buffer.name) || (buffer.type.rank() > 0 && buffer.type.shape[0] == streams.count))
        continue;
      fail("buffer {} has no axis of streams", quote(buffer.name));
    }
  }

  int64_t section_bytes(const std::string& name) const {
    const Section* section = find_section(manifest_, name);
    if (section == nullptr) fail("there is no section {}", quote(name));
    return section->bytes;
  }

  void check_programs(const Stage& stage) const {
    int64_t source_left = stage.code_section.empty() ? 0 : section_bytes(stage.code_section);
    int64_t binary_left = stage.binary_section.empty() ? 0 : section_bytes(stage.binary_section);
    for (const ProgramSize& size : stage.programs) {
      if (size.source_bytes <= 0 || size.source_bytes > source_left || size.binary_bytes > binary_left) {
        fail("a program of stage {} lies outside its section", quote(stage.name));
      }
      source_left -= size.source_bytes;
      binary_left -= size.binary_bytes;
    }
    for (const Launch& launch : stage.launches) {
      if (launch.program >= std::max<size_t>(stage.programs.size(), 1))
        fail("kernel {} is in no program", quote(launch.symbol));
    }
  }

  static void check_matrix(const Stage& stage, const Launch& launch, const MappedMatrix& matrix) {
    const int64_t row_bytes = int64_t{matrix.columns} * size_of(DType::F16);
    const Argument* const first =
        matrix.argument < launch.arguments.size() ? &launch.arguments[matrix.argument] : nullptr;
    if (stage.target != "cuda" || first == nullptr || first->space != Argument::Space::Arena || matrix.rows == 0 ||
        row_bytes == 0 || first->offset % MappedMatrix::kGranule != 0 || row_bytes % MappedMatrix::kGranule != 0 ||
        matrix.rows * row_bytes > stage.arena_bytes - first->offset) {
      fail("kernel {} has an impossible matrix", quote(launch.symbol));
    }
  }

  // Where a strip's whole array is in the arena. It fits there, so the strip's numbers are small enough to add.
  static ByteRange checked_array(const Stage& stage, const Launch& launch, const Bands& bands, const Strip& strip) {
    const bool has_bands = bands.tasks > 0 && bands.per_image > 0 && launch.tasks > 0 &&
                           launch.tasks % (int64_t{bands.tasks} * bands.per_image) == 0;
    const int64_t images = has_bands ? launch.tasks / bands.tasks / bands.per_image : 0;
    const bool is_in_arena =
        strip.argument < launch.arguments.size() && launch.arguments[strip.argument].space == Argument::Space::Arena;
    if (!has_bands || !is_in_arena || strip.image_bytes == 0 || strip.step == 0 ||
        strip.image_bytes > stage.arena_bytes / images || strip.step > kMostMemoryBytes / bands.per_image ||
        std::max(strip.lead, strip.bytes) > kMostMemoryBytes) {
      fail("kernel {} has impossible bands", quote(launch.symbol));
    }
    const int64_t offset = launch.arguments[strip.argument].offset;
    return {offset, offset + images * strip.image_bytes};
  }

  static void check_bands(const Stage& stage) {
    ByteRange handed_over;
    for (const Launch& launch : stage.launches) {
      const Bands bands = launch.bands.value_or(Bands{});
      if ((bands.read ? checked_array(stage, launch, bands, *bands.read) : ByteRange{}) != handed_over) {
        fail("the bands of kernel {} do not fit those before it", quote(launch.symbol));
      }
      handed_over = bands.written ? checked_array(stage, launch, bands, *bands.written) : ByteRange{};
      if (const std::optional<Strip>& strip = bands.written;
          strip && (strip->lead != 0 || strip->bytes != strip->step ||
                    ceil_div(strip->image_bytes, strip->step) != bands.per_image)) {
        fail("the bands of kernel {} do not cover its result", quote(launch.symbol));
      }
    }
    if (handed_over != ByteRange{}) fail("nothing reads the bands of the last kernel of stage {}", quote(stage.name));
  }

  void check_images(const Stage& stage) const {
    const int64_t available = stage.images_section.empty() ? 0 : section_bytes(stage.images_section);
    int64_t end = 0;
    for (const Image& image : stage.images) {
      const int64_t texels = int64_t{image.size.width} * image.size.height;
      if ((image.dtype != DType::F16 && image.dtype != DType::F32) || texels == 0 || texels > kMostMemoryBytes) {
        fail("stage {} has an impossible image", quote(stage.name));
      }
      if (!image.contents) continue;
      if (*image.contents < end || *image.contents > available - image.bytes()) {
        fail("the weights of an image of stage {} are out of place", quote(stage.name));
      }
      end = *image.contents + image.bytes();
    }
  }

  // Its executor has a buffer only if a launch names it.
  bool is_possible(const KernelSketch& sketch) const {
    if (sketch.stage >= manifest_.stages.size() || sketch.sums.size() != kSketchSums) return false;
    const Stage& stage = manifest_.stages[sketch.stage];
    const Argument& place = sketch.place;
    if (sketch.launch >= stage.launches.size() || sketch.elements > kMostMemoryBytes) return false;
    const int64_t bytes = sketch.elements * size_of(sketch.dtype);
    const auto is_the_buffer = [&](const Argument& argument) {
      return argument.space == place.space && argument.buffer == place.buffer;
    };
    switch (place.space) {
      case Argument::Space::Image:
        return place.offset < std::ssize(stage.images) && stage.images[place.offset].bytes() == bytes;
      case Argument::Space::Weights: return false;
      case Argument::Space::Buffer:
        if (!buffers_.contains(place.buffer) ||
            std::ranges::none_of(stage.launches[sketch.launch].arguments, is_the_buffer))
          return false;
        break;
      case Argument::Space::Arena: break;
    }
    return place.offset <= extent_of(place, stage, 0) - bytes;
  }

  int64_t extent_of(const Argument& argument, const Stage& stage, int64_t weights_bytes) const {
    if (argument.space == Argument::Space::Arena) return stage.arena_bytes;
    if (argument.space == Argument::Space::Weights) return weights_bytes;
    if (argument.space == Argument::Space::Image) return std::ssize(stage.images) - 1;
    if (!pixels_.contains(argument.buffer)) return buffer_named(argument.buffer).type.bytes();
    // The caller's frames are gone once the warp returns.
    if (stage.phase != Phase::Warp) fail("stage {} reads a frame outside the warp", quote(stage.name));
    return 0;
  }

  const Manifest& manifest_;
  std::map<std::string_view, const Buffer*> buffers_;
  std::set<std::string_view> pixels_;
};

}  // namespace

void validate(const Manifest& manifest, int64_t sections_end) {
  try {
    ManifestValidator validator(manifest);
    validator.check_sections(sections_end);
    validator.check_buffers();
    validator.check_interface();
    for (const Stage& stage : manifest.stages) validator.check_stage(stage);
    if (manifest.self_test) validator.check_self_test(*manifest.self_test);
  } catch (const Error& error) {
    fail("the manifest is invalid: {}", error.what());
  }
}

}  // namespace modelc::artifact
