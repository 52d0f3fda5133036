// What an artifact says about itself. Stored as JSON; later format versions only append fields.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/bands.h"
#include "artifact/model_type.h"
#include "base/shape.h"

namespace modelc::artifact {

// Every buffer, arena, scratch area and weight section starts on a multiple of this, and is followed by kSlackBytes
// that a kernel may read and ignore. Frames have neither guarantee.
constexpr int64_t kAlignment = 64;
constexpr int64_t kSlackBytes = 256;

// Position `i` of `axis`, oldest first, is stored at (head + i) modulo the extent.
struct Ring {
  int axis = 0;
  std::string head;  // an I32 [1] buffer, or [streams, 1] with a head for each
};

// Named memory that joins the stages to each other and to the caller. Zero at the start and after a reset.
struct Buffer {
  std::string name;
  TensorType type;
  std::optional<Ring> ring{};
};

// A buffer that the caller fills before the policy stage, or gets after it.
struct Port {
  std::string name;
  std::string buffer;
  bool optional = false;  // an input that keeps what the artifact wrote there if the caller gives nothing
};

// One camera's share of the warp stage.
struct FramePort {
  std::string name;           // "frame"
  std::string matrix_name;    // "tfm"
  std::string pixels_buffer;  // has no Buffer: kernels are given the caller's own memory
  std::string layout_buffer;  // I32 [4]: width, height, stride, chroma offset
  std::string matrix_buffer;  // F32 [3, 3]
};

struct NamedShape {
  std::string name;
  Shape shape;
};

struct OutputSlice {
  std::string name;
  int64_t start = 0;
  int64_t stop = 0;
};

// What one ONNX file said, in its own order.
struct NetworkMetadata {
  std::string role;
  std::vector<NamedShape> input_shapes;
  std::vector<NamedShape> output_shapes;
  std::vector<OutputSlice> output_slices;
  std::optional<std::string> model_checkpoint;
};

constexpr int kMostStreams = 256;

// Drives that an artifact steps at once. Each has frame ports of its own, which are listed stream after stream. Every
// buffer but theirs has a first axis of streams.
struct Streams {
  int count = 1;
  std::string idle_buffer;  // Bool [count]: a stage leaves these streams as they are, and gives them outputs of zero
};

// The artifact as its caller sees it. The same for every target.
struct Interface {
  ModelType model_type = ModelType::Plain;
  int frame_skip = 1;
  std::string image_history_pipeline = "policy";
  std::vector<std::string> policy_order;
  std::optional<std::string> behavior_version;
  std::vector<ImageSize> cameras;  // the first is the default
  std::vector<NetworkMetadata> networks;

  std::vector<FramePort> frames;
  std::string warped_buffer;  // the latest warp, which the caller may read or supply; empty without frames
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  std::optional<int> feature_delay{};  // the age in steps of a supercombo's newest features, if not the frame skip
  std::optional<Streams> streams{};

  size_t stream_count() const { return streams ? streams->count : 1; }
  std::span<const FramePort> frames_of_one_stream() const { return {frames.data(), frames.size() / stream_count()}; }
};

// When a stage runs. Within a phase, stages run in their order in the manifest.
enum class Phase : uint8_t {
  Warp,       // on a warp call
  AfterWarp,  // after a warp call, and after the caller supplies the warped images in its place
  Policy,     // on a policy call
};

// A pointer that a kernel is given.
struct Argument {
  enum class Space : uint8_t { Buffer, Arena, Weights, Image };
  Space space = Space::Arena;
  std::string buffer{};  // for Space::Buffer: a Buffer's name or a FramePort's pixels_buffer
  int64_t offset = 0;    // bytes; for Space::Image, a position in the stage's images
};

// An OpenCL image of four channels. Unless it holds weights, it holds nothing between runs of its stage.
struct Image {
  DType dtype = DType::F32;  // or F16
  ImageSize size;
  std::optional<int64_t> contents{};  // where its weights are in the stage's images_section, line after line

  int64_t bytes() const { return int64_t{4} * size.width * size.height * size_of(dtype); }
  bool operator==(const Image&) const = default;
};

// Places in a kernel's source that read an image, and those of them that are under a condition.
struct ImageReads {
  int64_t all = 0;
  int64_t gated = 0;

  void operator+=(const ImageReads& more) {
    all += more.all;
    gated += more.gated;
  }
};

// A dense matrix of halves in the arena. In place of the pointer to it, a CUDA kernel takes a map by which the copy
// engine reads it in tiles.
struct MappedMatrix {
  static constexpr int kTileRows = 128;
  static constexpr int kTileColumns = 64;
  static constexpr int kGranule = 16;  // bytes, which divide its offset and a row

  size_t argument = 0;
  int32_t rows = 0;
  int32_t columns = 0;
};

// One kernel call, made of tasks that may run in any order on any threads. On the CPU, `symbol` is
//   void kernel(void* const* arguments, int32_t first_task, int32_t end_task, void* scratch);
// where `scratch` is the calling thread's own and docs/format.md says what it holds.
// On a GPU a task is a block (a work-group) of `threads` threads, and `symbol` takes the arguments in order.
// In OpenCL it first takes the memory that holds the arena and every buffer, and then the weights. Each argument is an
// image, a frame's memory and a 32-bit offset into it, or else such an offset into one of the first two.
struct Launch {
  std::string symbol;
  std::vector<Argument> arguments;
  int32_t tasks = 1;
  std::optional<Bands> bands{};  // on the CPU

  // For profiles.
  std::string description;
  std::vector<std::string> source_nodes;
  int64_t flops = 0;
  int64_t bytes = 0;

  // For GPUs.
  int32_t threads = 1;
  int32_t shared_bytes = 0;  // of each block, beyond what the kernel declares
  ImageReads image_reads{};
  size_t program = 0;  // which of an OpenCL stage's programs holds `symbol`
  std::vector<MappedMatrix> matrices{};
};

// An OpenCL program's share of its stage's code section, and of the binary section. They follow each other in both.
struct ProgramSize {
  int64_t source_bytes = 0;
  int64_t binary_bytes = 0;
};

struct Stage {
  std::string name;
  Phase phase = Phase::Policy;
  std::string target;                 // "cpu"
  std::string architecture;           // "x86-64" or "aarch64"
  std::vector<std::string> features;  // needed of the machine, by the names of base/cpu_features.h
  std::string code_section;           // on the CPU, a shared object that may call the C and maths libraries
  std::string weights_section;
  int64_t arena_bytes = 0;    // holds nothing between runs of the stage
  int64_t scratch_bytes = 0;  // for each thread
  std::vector<Launch> launches;
  std::string device{};  // which of the target's devices: its number or part of its name; empty leaves it to the target

  // For OpenCL, whose code_section is source.
  std::string binary_section{};
  std::string binary_driver{};  // the device and driver that built it
  std::vector<Image> images{};
  std::string images_section{};

  int32_t nvrtc_version = 0;  // for CUDA, as a CudaVersion's number; 0 if it is not known
  std::string simulates{};    // for the CPU, the architecture of the GPU whose kernels its code simulates

  std::vector<ProgramSize> programs{};  // for OpenCL; empty if all of the code is one program
};

// The target that runs in the caller's own memory. Every other target is a GPU, and has numbered devices.
constexpr const char* kHostTarget = "cpu";

inline bool is_on_gpu(const Stage& stage) { return stage.target != kHostTarget; }

struct SourceFile {
  std::string role;
  std::string name;
  int64_t bytes = 0;
  std::string hash;
};

struct Provenance {
  std::string compiler_version;
  std::string precision;
  std::string cpu;
  std::vector<SourceFile> sources;
};

constexpr size_t kSketchSums = 16;

// What one kernel should store in the self-test's first step: see runtime/sketch.h.
struct KernelSketch {
  std::string name;  // for a message
  size_t stage = 0;
  size_t launch = 0;
  Argument place;
  DType dtype = DType::F32;  // as stored
  int64_t elements = 0;
  std::vector<double> sums;

  // From the first distance on, the kernel is blamed if the outputs are wrong. From the second, it fails the test.
  double suspect_from = 0;
  std::optional<double> wrong_from{};
};

// What the outputs should be after `steps` steps from a reset, on made-up inputs: see runtime/self_test.h.
struct SelfTest {
  int steps = 1;
  ImageSize camera;
  double tolerance = 0;
  std::string section;                  // a sample of each output
  std::vector<KernelSketch> kernels{};  // in the order in which they run; only if the compile could not run them
};

struct Section {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
  std::string hash;
};

struct Manifest {
  Interface interface;
  std::vector<Buffer> buffers;
  std::vector<Stage> stages;
  Provenance provenance;
  std::optional<SelfTest> self_test{};
  bool checked = false;             // whether the compile ran the artifact and compared it with the evaluator
  std::vector<Section> sections{};  // in the order of the file; filled in by the writer
};

// Each gives nullptr if there is none of that name.
const Buffer* find_buffer(const Manifest& manifest, std::string_view name);
const Section* find_section(const Manifest& manifest, std::string_view name);

// The named parts of an output, which live as long as `interface`.
std::span<const OutputSlice> slices_of(const Interface& interface, const Port& port);

// Launches in one whole step.
int64_t kernel_count(const Manifest& manifest);

// Summed over those launches.
ImageReads image_read_count(const Manifest& manifest);

}  // namespace modelc::artifact
