#include "cli/compile_command.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <chrono>
#include <memory>

#include "base/error.h"
#include "base/interruption.h"
#include "base/nv12.h"
#include "cli/check_flags.h"
#include "cli/environment.h"
#include "cli/npy.h"
#include "cli/warp_flags.h"
#include "compiler/compiler.h"
#include "compiler/targets.h"

namespace modelc::cli {
namespace {

using pipeline::Role;

// What the flags say, before any file is read.
struct CompileRequest {
  compiler::Options options;
  std::map<std::string, std::string> constant_files;
};

// A flag whose text `take` reads. An Error from that is wrong usage.
CLI::Option* add_text_flag(CLI::App& command, const std::string& name, const std::string& help,
                           const std::function<void(const std::string&)>& take) {
  const auto take_all = [name, take](const CLI::results_t& texts) {
    try {
      for (const std::string& text : texts) take(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
    return true;
  };
  return command.add_option(name, take_all, help)->type_name("TEXT");
}

CLI::Option* repeatable(CLI::Option* flag) { return flag->multi_option_policy(CLI::MultiOptionPolicy::TakeAll); }

// NAME=VALUE. A name may itself hold '=', and so may a path, but a shape may not.
std::pair<std::string, std::string> split_at(const std::string& text, size_t equals) {
  if (equals == std::string::npos || equals == 0) fail("{} is not NAME=VALUE", quote(text));
  return {text.substr(0, equals), text.substr(equals + 1)};
}

// "1x3x224x224", or nothing for a scalar.
Shape parse_shape(const std::string& text) {
  Shape shape;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    const bool is_separated = shape.empty() || *next == 'x' || *next == 'X';
    if (!shape.empty()) ++next;
    int64_t extent = 0;
    const std::from_chars_result parsed = std::from_chars(next, end, extent);
    if (!is_separated || parsed.ec != std::errc{} || extent < 0) fail("{} is no shape like 1x3x224x224", quote(text));
    shape.push_back(extent);
    next = parsed.ptr;
  }
  return shape;
}

template <typename Value>
void bind_once(std::map<std::string, Value>& bindings, const std::string& name, Value value) {
  if (!bindings.emplace(name, std::move(value)).second) fail("{} is given twice", quote(name));
}

std::string byte_size(int64_t bytes) {
  const auto kilobytes = static_cast<double>(bytes) / 1e3;
  return kilobytes < 1e3 ? fmt::format("{:.1f} kB", kilobytes) : fmt::format("{:.1f} MB", kilobytes / 1e3);
}

// Says nothing during a quick compile, and at most a line a second during a long one.
std::function<void(std::string_view)> progress_printer() {
  using Clock = std::chrono::steady_clock;
  return [start = Clock::now(), last = Clock::now(), last_topic = std::string()](std::string_view activity) mutable {
    const Clock::time_point now = Clock::now();
    const std::string_view topic = activity.substr(0, activity.find(','));
    if (now - start < std::chrono::seconds(1) || (topic == last_topic && now - last < std::chrono::seconds(1))) return;
    last = now;
    last_topic = topic;
    say(fmt::format("[{:5.1f} s] {}", std::chrono::duration<double>(now - start).count(), activity));
  };
}

void run_compile(CompileRequest request) {
  compiler::Options& options = request.options;
  for (const auto& [name, path] : request.constant_files) options.import.constants[name] = read_npy(path);
  expect_result(options.output);
  options.on_progress = progress_printer();
  options.on_warning = [](std::string_view message) { say(message); };
  const compiler::Summary summary = compiler::compile(options);
  for (const std::string& remark : summary.remarks) say(remark);
  if (summary.is_from_stash) say(fmt::format("{} was restored from {}", options.output, options.stash_directory));
  if (summary.unchecked_because) {
    say(fmt::format("{} is unchecked: {}. Run `modelc verify` on it where it is to run.", options.output,
                    *summary.unchecked_because));
  }
  const int64_t count = summary.float32_values;
  const std::string kept = count == 0 ? "" : fmt::format(", {} value{} kept in float32", count, count == 1 ? "" : "s");
  say(fmt::format("{}: {}, {} kernel{}, {}, sources {}, artifact {}{}", options.output, summary.model_type,
                  summary.kernels, summary.kernels == 1 ? "" : "s",
                  summary.step_ms ? fmt::format("{:.3f} ms a step", *summary.step_ms) : "not timed",
                  byte_size(summary.source_bytes), byte_size(summary.artifact_bytes), kept));
}

void add_target_flags(CLI::App& command, compiler::Options& options) {
  const std::string group = "Target";
  const CLI::IsMember targets(compiler::target_names());
  command.add_option("--target", options.target, "What runs the artifact (default cpu)")->check(targets)->group(group);
  add_text_flag(command, "--warp-target", "What runs the warp (default: the same)",
                [&](const std::string& text) { options.warp_target = text; })
      ->check(targets)
      ->group(group);
  add_text_flag(command, "--precision",
                "On the CPU, mixed multiplies in 16 bits, and fp16 only stores the weights as float16 (default fp32)",
                [&](const std::string& text) {
                  const auto& names = codegen::kPrecisionNames;
                  options.precision = static_cast<codegen::Precision>(std::ranges::find(names, text) - names.begin());
                })
      ->check(CLI::IsMember({"fp32", "fp16", "mixed"}))
      ->group(group);
  command
      .add_option("--cpu", options.cpu,
                  "native (default), x86-64, x86-64-v2, x86-64-v3, x86-64-v4, aarch64 or armv8.2-a")
      ->type_name("NAME")
      ->group(group);
  command.add_option("--cc", options.c_compiler, "The C compiler that builds the kernels")
      ->type_name("PROGRAM")
      ->group(group);
  command.add_option("--device", options.device, "The GPU: its number or part of its name")
      ->type_name("GPU")
      ->group(group);
  command.add_option("--warp-device", options.warp_device, "The GPU that warps")->type_name("GPU")->group(group);
  command.add_option("--cuda-arch", options.cuda_arch, "sm_72, sm_87, sm_89, sm_90 ...: compiles without that GPU")
      ->type_name("NAME")
      ->group(group);
  command
      .add_option("--nvrtc", options.nvrtc,
                  "The NVRTC to build with: a release such as 12, a libnvrtc.so or its folder")
      ->type_name("WHICH")
      ->group(group);
  command.add_option("--amd-arch", options.amd_arch, "gfx1200, gfx1201 or gfx1100; host is gfx1200 on the simulator")
      ->type_name("NAME")
      ->group(group);
  command.add_option("--amd-clang", options.amd_clang, "The clang that builds for AMD cards: release 19 or later")
      ->type_name("PROGRAM")
      ->group(group);
  command.add_flag("--simulate", options.simulate, "Build the GPU's kernels for a simulator on the CPU, to test them")
      ->group(group);
  command.add_flag("--images", options.images, "On OpenCL, keep activations and weights in images")->group(group);
  command.add_flag("--half-sums", options.half_sums, "On an Adreno, add up short runs of products as halves: faster")
      ->group(group);
  command.add_flag("--tune", options.tune, "Time tile choices on the GPU, and save the best in the tuning file")
      ->group(group);
  command
      .add_option("--tuning-file", options.tuning_file, "Used if it exists (default: the artifact's name + .tuning)")
      ->type_name("FILE")
      ->group(group);
}

void add_result_flags(CLI::App& command, compiler::Options& options) {
  const std::string group = "Result";
  command.add_option("--max-kernels", options.max_kernels, "Fail if a step takes more kernels")
      ->type_name("N")
      ->group(group);
  command.add_option("--max-image-reads", options.max_image_reads, "Fail if its kernels read images in more places")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N")
      ->group(group);
  command.add_option("--max-gated-image-reads", options.max_gated_image_reads, "The same, for reads under a condition")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N")
      ->group(group);
  command.add_option("--max-step-ms", options.max_step_ms, "Fail if the fastest timed step takes longer")
      ->type_name("MS")
      ->group(group);
  constexpr int kMostBenchmarkRuns = 100'000;
  command.add_option("--benchmark-runs", options.benchmark_runs, "How many steps are timed (default 20)")
      ->check(CLI::Range(1, kMostBenchmarkRuns).description(""))
      ->type_name("N")
      ->group(group);
  command.add_flag("--chunk", options.chunked, "Write the artifact in openpilot's 45 MiB chunks")->group(group);
  command.add_option("--stash", options.stash_directory, "Copy the artifact from here, if it is what would be built")
      ->type_name("DIR")
      ->group(group);
  command.add_option("--dump", options.dump_directory, "Write the IR after each pass, and the generated source")
      ->type_name("DIR")
      ->group(group);
}

void check_limits(const compiler::Options& options) {
  if (options.max_kernels && *options.max_kernels < 0) throw CLI::ValidationError("--max-kernels must not be negative");
  if (options.max_step_ms && !(*options.max_step_ms >= 0)) {
    throw CLI::ValidationError("--max-step-ms must be a number that is not negative");
  }
}

CLI::Option* add_size_flag(CLI::App& command, const std::string& name, const std::string& help,
                           pipeline::Options& options) {
  return add_text_flag(command, name, help,
                       [&](const std::string& text) {
                         const ImageSize size = parse_image_size(text);
                         if (options.model_size.value_or(size) != size) fail("--model-size and --warp-to disagree");
                         options.model_size = size;
                       })
      ->type_name("WxH");
}

CLI::Option* add_camera_flag(CLI::App& command, const std::string& name, const std::string& help,
                             pipeline::Options& options) {
  return add_text_flag(command, name, help,
                       [&](const std::string& text) { options.cameras.push_back(parse_image_size(text)); })
      ->type_name("WxH");
}

void add_model_flags(CLI::App& command, CompileRequest& request) {
  compiler::Options& options = request.options;
  const auto add_model = [&](const std::string& name, Role role, const std::string& help) {
    return add_text_flag(command, name, help,
                         [&options, role](const std::string& path) { options.models[role] = path; })
        ->type_name("FILE");
  };
  add_model("model", Role::Plain, "Any ONNX file, compiled without warp or history");
  command.add_option("artifact,--output", options.output, "The artifact to write")->type_name("FILE")->required();
  add_model("--supercombo-onnx", Role::Supercombo, "A driving model in one file, stateful or not");
  add_model("--onnx", Role::Supercombo, "The same, with --image-history-pipeline warp where that is possible")
      ->excludes("--supercombo-onnx");
  add_model("--vision-onnx", Role::Vision, "The vision half of a driving model");
  add_model("--policy-onnx", Role::Policy, "Its policy");
  add_model("--on-policy-onnx", Role::OnPolicy, "Its on-policy network");
  add_model("--off-policy-onnx", Role::OffPolicy, "Its off-policy network");
  add_model("--dm-onnx", Role::DriverMonitoring, "A driver monitoring model");

  repeatable(add_text_flag(command, "--shape", "Sets an input's symbolic dimensions, which are otherwise 1",
                           [&](const std::string& text) {
                             const auto [name, shape] = split_at(text, text.rfind('='));
                             bind_once(options.import.shapes, name, parse_shape(shape));
                           }))
      ->type_name("NAME=1x3x224x224");
  repeatable(add_text_flag(command, "--constant", "Fixes an input at compile time", [&](const std::string& text) {
    const auto [name, path] = split_at(text, text.find('='));
    bind_once(request.constant_files, name, path);
  }))->type_name("NAME=FILE.npy");
  repeatable(add_text_flag(command, "--outputs", "Compile only these values; a camera model gives them beside its own",
                           [&](const std::string& name) { options.import.outputs.push_back(name); }))
      ->expected(1, -1)
      ->allow_extra_args()
      ->type_name("NAME");
  command.add_option("--channel-block", options.import.channel_block, "For a file that ONNX Runtime saved in NCHWc")
      ->check(CLI::IsMember({8, 16}))
      ->type_name("N");
  command.add_flag_callback(
      "--no-state", [&] { options.import.carries_state = false; },
      "Keep an input X and an output next_X, which otherwise become state");
}

void add_pipeline_flags(CLI::App& command, pipeline::Options& options) {
  const std::string group = "Pipeline (what the files say may be left out, and is checked if given)";
  add_text_flag(command, "--model-type", "The kind of artifact",
                [&](const std::string& text) { options.model_type = artifact::model_type_named(text); })
      ->check(CLI::IsMember({"supercombo", "vision_policy", "vision_multi_policy", "stateful", "dmonitoring", "model"}))
      ->group(group);
  add_size_flag(command, "--model-size", "What frames are warped to", options)->group(group);
  add_size_flag(command, "--warp-to", "The same, for driver monitoring (default 1440x960)", options)->group(group);
  repeatable(
      add_camera_flag(command, "--camera-resolutions", "The cameras to check and record (default 1928x1208)", options))
      ->expected(1, -1)
      ->allow_extra_args()
      ->group(group);
  command.add_option("--frame-skip", options.frame_skip, "Steps between rows of history")
      ->check(CLI::Range(1, pipeline::kLargestFrameSkip).description(""))
      ->type_name("N")
      ->group(group);
  command.add_option("--feature-delay", options.feature_delay, "The age of a supercombo's newest features, in steps")
      ->check(CLI::Range(1, pipeline::kLargestFrameSkip).description(""))
      ->type_name("N")
      ->group(group);
  command.add_option("--streams", options.streams, "Step so many independent drives at once")
      ->check(CLI::Range(1, artifact::kMostStreams).description(""))
      ->type_name("N")
      ->group(group);
  add_text_flag(command, "--behavior-version", "Recorded in the artifact", [&](const std::string& text) {
    options.behavior_version = text;
  })->group(group);
  add_text_flag(command, "--image-history-pipeline", "The stage that pushes images into history (default policy)",
                [&](const std::string& text) { options.images_advance_on_warp = text == "warp"; })
      ->check(CLI::IsMember({"policy", "warp"}))
      ->group(group);
  command.add_flag("--out-of-band")->description("Changes nothing: weights are always stored raw")->group(group);
  command.add_flag("--retargetable")->description("Changes nothing: a GPU can be chosen at loading")->group(group);
}

void check_models_given(const compiler::Options& options) {
  std::vector<Role> roles;
  for (const auto& [role, path] : options.models) roles.push_back(role);
  if (roles.empty()) throw CLI::ValidationError("give MODEL.onnx, --supercombo-onnx, --vision-onnx or --dm-onnx");
  try {
    pipeline::check_roles(roles);
  } catch (const Error& error) {
    throw CLI::ValidationError(error.what());
  }
}

void add_compile(CLI::App& app) {
  const auto request = std::make_shared<CompileRequest>();
  CLI::App& command = *app.add_subcommand("compile", "Compile ONNX models into one checked artifact");
  add_model_flags(command, *request);
  add_pipeline_flags(command, request->options.pipeline);
  add_target_flags(command, request->options);
  add_result_flags(command, request->options);
  add_check_flags(command, request->options);
  command.callback([request, &command] {
    request->options.pipeline.prefers_images_on_warp =
        command.count("--onnx") > 0 && command.count("--image-history-pipeline") == 0;
    check_models_given(request->options);
    check_limits(request->options);
    run_compile(*request);
  });
}

void add_compile_warp(CLI::App& app) {
  const auto request = std::make_shared<CompileRequest>();
  compiler::Options& options = request->options;
  CLI::App& command = *app.add_subcommand("compile-warp", "Compile a warp alone");
  add_camera_flag(command, "--camera-resolution", "The camera to check and record", options.pipeline);
  add_warp_flags(command, options.pipeline);
  add_size_flag(command, "--warp-to", "What frames are warped to", options.pipeline)->required();
  command.add_option("--output", options.output, "The artifact to write")->type_name("FILE")->required();
  add_target_flags(command, options);
  add_result_flags(command, options);
  command.callback([request, &command] {
    finish_warp_flags(command, request->options.pipeline);
    check_limits(request->options);
    run_compile(*request);
  });
}

}  // namespace

void add_compile_commands(CLI::App& app) {
  add_compile(app);
  add_compile_warp(app);
}

}  // namespace modelc::cli
