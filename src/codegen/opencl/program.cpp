#include "codegen/opencl/program.h"

#include <limits>

#include "base/error.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"
#include "pipeline/frame_buffers.h"

namespace modelc::codegen::opencl {
namespace {

using Space = artifact::Argument::Space;

constexpr std::string_view kKernelBody = R"(
local float4 shared[$vectors];
const idx group = (idx)get_group_id(0), thread = (idx)(get_local_id(0) & $last_thread);
$phases
)";

constexpr std::string_view kCallPhase = R"(
$phase($passed, group - $first, thread, shared);
)";

constexpr std::string_view kCallForEachGroup = R"(
ROLLED for (idx each = 0; each < $groups; ++each) $phase($passed, each, thread, shared + each * $vectors);
)";

constexpr std::string_view kOpenClDefinition = R"(

$kind void $name($parameters) {
  $body
}
)";

// More parts than this in one kernel take a driver long to build.
constexpr size_t kMostParts = 24;

std::string parameter_type(const Parameter& parameter) {
  if (parameter.argument.space == Space::Image)
    return parameter.written ? "write_only image2d_t" : "read_only image2d_t";
  return fmt::format("{}global {}*", parameter.written ? "" : "const ", type_name(parameter.pointer.dtype));
}

std::string part_parameters(const Part& part) {
  std::string text;
  for (const Parameter& parameter : part.parameters) {
    text += fmt::format("{} {}, ", parameter_type(parameter), parameter.pointer.name);
  }
  if (part.work.kept > 0) text += part.work.kept_type + "* kept, ";
  return text + "idx group, idx thread, local float4* shared";
}

}  // namespace

bool Program::is_frame(const Parameter& parameter) const {
  return is_warp_ && parameter.argument.space == Space::Buffer && pipeline::is_frame_buffer(parameter.argument.buffer);
}

bool Program::fits(std::span<const Strand> strands) const {
  size_t parts = 0;
  int64_t bytes = 16;
  int64_t read_images = 0;
  int64_t written_images = 0;
  for (const Strand& strand : strands) {
    parts += strand.parts.size();
    for (const Part& part : strand.parts) {
      for (const Parameter& parameter : part.parameters) {
        const bool is_image = parameter.argument.space == Space::Image;
        bytes += is_image || is_frame(parameter) ? 16 : 4;
        if (is_image) ++(parameter.written ? written_images : read_images);
      }
    }
  }
  return parts <= kMostParts && bytes <= limits_.parameter_bytes && read_images <= limits_.read_images &&
         written_images <= limits_.written_images;
}

// Offsets are arguments so that equal layers share a kernel, and literals only where there would be too many.
std::string Program::pass(const Parameter& parameter, bool as_literal, std::string& declarations,
                          std::vector<artifact::Argument>& arguments) const {
  const Space space = parameter.argument.space;
  std::string name = fmt::format("a{}", arguments.size());
  std::string memory = space == Space::Weights ? "weights" : "memory";
  if (as_literal && (space == Space::Arena || space == Space::Weights)) {
    return fmt::format("({})({} + {}u)", parameter_type(parameter), memory, parameter.argument.offset);
  }
  arguments.push_back(parameter.argument);
  if (space == Space::Image) {
    declarations += fmt::format(", {} {}", parameter_type(parameter), name);
    return name;
  }
  if (is_frame(parameter)) {
    memory = name + "_memory";
    declarations += ", const global u8* " + memory;
  }
  declarations += ", u32 " + name;
  return fmt::format("({})({} + {})", parameter_type(parameter), memory, name);
}

void Program::add_launch(std::span<const Strand> strands, int64_t threads, artifact::Launch& launch) {
  const bool is_crowded = !fits(strands);
  std::string declarations = "global u8* memory, const global u8* weights";
  std::vector<std::string> phases;
  std::string kept_arrays;
  int64_t groups = 0;
  int64_t shared_vectors = 1;
  launch.arguments.clear();
  launch.image_reads = {};
  for (const Strand& strand : strands) {
    const int64_t end = groups + (strand.is_one_group ? 1 : strand.parts[0].work.groups);
    const std::string guard = strands.size() == 1 ? "" : fmt::format("if (group >= {} && group < {}) ", groups, end);
    size_t phase = 0;
    for (const Part& part : strand.parts) {
      std::string passed;
      for (const Parameter& parameter : part.parameters) {
        passed += (passed.empty() ? "" : ", ") + pass(parameter, is_crowded, declarations, launch.arguments);
      }
      if (part.work.kept > 0) {
        MODELC_ASSERT(!strand.is_one_group);
        kept_arrays += fmt::format("{} kept{}[{}];\n", part.work.kept_type, groups, part.work.kept);
        passed += fmt::format(", kept{}", groups);
      }
      const int64_t vectors = ceil_div(part.work.shared_floats, 4);
      phases.resize(std::max(phases.size(), phase + part.work.phases.size()));
      for (const std::string& body : part.work.phases) {
        std::string& calls = phases[phase++];
        // Without `else`, each strand doubles the paths between two barriers, and PoCL 3 walks them all as it builds.
        if (!calls.empty()) calls += "else ";
        calls += guard + fill(strand.is_one_group ? kCallForEachGroup : kCallPhase,
                              {{"phase", functions_.intern("phase", part_parameters(part), body)},
                               {"passed", passed},
                               {"first", groups},
                               {"groups", part.work.groups},
                               {"vectors", vectors}});
      }
      launch.image_reads += part.image_reads;
      shared_vectors = std::max(shared_vectors, strand.is_one_group ? vectors * part.work.groups : vectors);
    }
    groups = end;
  }

  const std::string barrier = std::ranges::any_of(strands, &Strand::is_one_group)
                                  ? "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n"
                                  : "barrier(CLK_LOCAL_MEM_FENCE);\n";
  std::string calls;
  for (const std::string& phase : phases) calls += (calls.empty() ? "" : barrier) + phase;
  MODELC_ASSERT(groups <= std::numeric_limits<int32_t>::max());
  launch.tasks = static_cast<int32_t>(groups);
  launch.threads = static_cast<int32_t>(threads);
  launch.symbol = functions_.intern(
      kernel_prefix_, declarations,
      fill(kKernelBody, {{"vectors", shared_vectors}, {"last_thread", threads - 1}, {"phases", kept_arrays + calls}}));
  kernel_threads_[launch.symbol] = threads;
}

std::string Program::source() const {
  std::string text;
  for (const Function& function : functions_.functions()) {
    const auto threads = kernel_threads_.find(function.name);
    const std::string kind =
        threads == kernel_threads_.end()
            ? "INLINE"
            : fmt::format("kernel __attribute__((reqd_work_group_size({}, 1, 1)))", threads->second);
    text +=
        fill(kOpenClDefinition,
             {{"kind", kind}, {"name", function.name}, {"parameters", function.parameters}, {"body", function.body}});
  }
  return text;
}

}  // namespace modelc::codegen::opencl
