#include "codegen/gpu/kernels/depthwise.h"

#include "codegen/gpu/bounds.h"
#include "codegen/gpu/vector_expression.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

// A thread keeps to one channel, whose weights stay in its registers.
constexpr std::string_view kTapLoads = R"(
f32 $taps[$count];
UNROLL for (idx tap = 0; tap < $count; ++tap) {
  $taps[tap] = unpack<1>($weights, fetch<4>($weights + tap * $channels + $channel))[0];
}
)";

constexpr std::string_view kPatchLoad = R"(
{
  $read
  if ($in_patch) store((f32*)shared + $to, zero_unless($in_image, $vector));
}
)";

constexpr std::string_view kClearBorder = R"(
UNROLL for (idx pass = 0; pass < $passes; ++pass) {
  if ($in_patch && !($in_image)) store((f32*)shared + $to, splat<$width>(0.0f));
}
)";

constexpr std::string_view kPasses = R"(
UNROLL for (idx pass = 0; pass < $passes; ++pass) $body
)";

constexpr std::string_view kStrips = R"(
__syncthreads();
for (idx pass = 0; pass < $passes; ++pass) {
  if (!($in_patch)) break;
  vec<f32, 1> sums[$strip] = {};
  UNROLL for (idx ky = 0; ky < $taps_down; ++ky) {
    f32 line[$reach];
    UNROLL for (idx x = 0; x < $reach; ++x) line[x] = ((const f32*)shared)[$from];
    UNROLL for (idx kx = 0; kx < $taps_across; ++kx) {
      UNROLL for (idx x = 0; x < $strip; ++x) sums[x][0] += line[x * $stride + kx * $dilation] * $taps[ky * $taps_across + kx];
    }
  }
  $finish
}
)";

// Within their branches, the epilogues would run one after the other.
constexpr std::string_view kFinishInMemory = R"(
vec<$type, 1> results[$strip];
UNROLL for (idx x = 0; x < $strip; ++x) {
  $epilogue
  results[x] = $vector;
}
UNROLL for (idx x = 0; x < $strip; ++x) compute_here(results[x][0]);
UNROLL for (idx x = 0; x < $strip; ++x) {
  if ($in_image) {
    $store
  }
}
)";

// The next convolution's padding is zero, not this one's result beyond the edge.
constexpr std::string_view kFinishInPatch = R"(
UNROLL for (idx x = 0; x < $strip; ++x) {
  $epilogue
  store((f32*)shared + $to, zero_unless($in_image, $vector));
}
)";

// Some of a patch's rows or columns.
struct Run {
  int64_t first = 0;
  int64_t count = 0;
};

// Those that lie in the image, if they are the same in every block, and otherwise all.
Run run_in_image(const Index& origin, int64_t patch, int64_t image) {
  const std::optional<int64_t> start = origin.as_constant();
  if (!start || *start + patch <= 0) return {0, patch};
  const int64_t first = std::max<int64_t>(0, -*start);
  return {first, std::min(patch, image - *start) - first};
}

class DepthwisePrinter {
 public:
  DepthwisePrinter(const Context& context, const DepthwiseTiling& tiling)
      : context_(context), patches_(tiling.patches), origins_(patch_origins(context, tiling)) {}

  BlockCode print(const ReadImage& read_image) && {
    load_image(read_image);
    for (size_t i = 0; i < context_.group.size(); ++i) convolve(i);
    return std::move(code_);
  }

 private:
  Index in_shared(size_t patch, const Index& y, const Index& x, const Index& channel) const {
    return y * patches_[patch].pitch + x * patches_[patch].channels + channel + patches_[patch].offset;
  }

  void load_image(const ReadImage& read_image) {
    const Shape& shape = context_.scope(0).operand_shape(0);
    const Patch& patch = patches_[0];
    const int64_t width = widest_vector(shape[3], std::min<int64_t>(8, patch.channels));
    const Coordinates& origin = origins_[0];
    const Run rows = run_in_image(origin[1], patch.height, shape[1]);
    const Run columns = run_in_image(origin[2], patch.width, shape[2]);
    if (rows.count < patch.height || columns.count < patch.width) clear_border(rows, columns, width);
    const Shape vectors{rows.count, columns.count, patch.channels / width};
    const auto print_pass = [&](const Index& pass) {
      Bounds in_patch;
      Bounds in_image;
      const Coordinates item =
          unflatten(in_patch.clamp(pass * kThreads + thread_index(), element_count(vectors)), vectors);
      const Coordinates at{item[0] + rows.first, item[1] + columns.first, item[2]};
      const ImageVector vector = read_image(
          width, {at[0], at[1], at[2] * width},
          {origin[0], in_image.clamp(origin[1] + at[0], shape[1]), in_image.clamp(origin[2] + at[1], shape[2]),
           in_image.clamp(origin[3] / width + at[2], shape[3] / width) * width + element_index(width)});
      return fill(kPatchLoad, {{"read", vector.statements},
                               {"in_patch", in_patch.condition()},
                               {"to", in_shared(0, at[0], at[1], at[2] * width)},
                               {"in_image", in_image.condition()},
                               {"vector", vector.name}});
    };
    // Spelled out, a few passes become early loads.
    constexpr int64_t kMostSpelledPasses = 6;
    const int64_t passes = ceil_div(element_count(vectors), kThreads);
    if (passes > kMostSpelledPasses) {
      code_.body += fill(kPasses, {{"passes", passes}, {"body", print_pass(Index::variable("pass", passes))}});
    } else {
      for (int64_t pass = 0; pass < passes; ++pass) code_.body += print_pass(pass);
    }
  }

  // Around a small image, most of a patch is padding, for which no thread need load anything.
  void clear_border(const Run& rows, const Run& columns, int64_t width) {
    const Patch& patch = patches_[0];
    const Shape vectors{patch.height, patch.width, patch.channels / width};
    const int64_t passes = ceil_div(element_count(vectors), kThreads);
    Bounds in_patch;
    Bounds in_image;
    const Coordinates at = unflatten(
        in_patch.clamp(Index::variable("pass", passes) * kThreads + thread_index(), element_count(vectors)), vectors);
    in_image.clamp(at[0] - rows.first, rows.count);
    in_image.clamp(at[1] - columns.first, columns.count);
    code_.body += fill(kClearBorder, {{"passes", passes},
                                      {"in_patch", in_patch.condition()},
                                      {"in_image", in_image.condition()},
                                      {"to", in_shared(0, at[0], at[1], at[2] * width)},
                                      {"width", width}});
  }

  void convolve(size_t kernel) {
    const KernelScope scope = context_.scope(kernel);
    const Window down = scope.window_down();
    const Window across = scope.window_across();
    const int64_t channels = scope.anchor().type.shape[3];
    const Patch& result = patches_[kernel + 1];
    const int64_t strips = result.height * (result.width / result.strip);
    const int64_t passes = ceil_div(strips * result.channels, kThreads);
    const int64_t reach = across.reach(result.strip);

    const Index lane = thread_index() % result.channels;
    const Index strip =
        Index::variable("pass", passes) * (kThreads / result.channels) + thread_index() / result.channels;
    const Index y = strip % result.height;
    const Index x = strip / result.height * result.strip;
    const Index from = in_shared(kernel, y * down.stride + Index::variable("ky", down.taps) * down.dilation,
                                 x * across.stride + Index::variable("x", reach),
                                 lane / (result.channels / patches_[kernel].channels));
    Bounds in_patch;
    in_patch.clamp(strip, strips);

    const std::string taps = context_.signature.fresh_name("taps");
    code_.start += fill(kTapLoads, {{"taps", taps},
                                    {"count", down.taps * across.taps},
                                    {"weights", context_.signature.pointer_to(scope.anchor().inputs[1]).name},
                                    {"channels", channels},
                                    {"channel", (origins_[kernel + 1][3] + lane).clamped(channels)}});
    code_.body += fill(kStrips, {{"passes", passes},
                                 {"in_patch", in_patch.condition()},
                                 {"strip", result.strip},
                                 {"taps_down", down.taps},
                                 {"taps_across", across.taps},
                                 {"reach", reach},
                                 {"from", from},
                                 {"stride", across.stride},
                                 {"dilation", across.dilation},
                                 {"taps", taps},
                                 {"finish", finish(kernel, y, x + Index::variable("x", result.strip), lane)}});
  }

  std::string finish(size_t kernel, const Index& y, const Index& x, const Index& lane) {
    const KernelScope scope = context_.scope(kernel);
    const Shape& shape = scope.anchor().type.shape;
    const Coordinates& origin = origins_[kernel + 1];
    Bounds in_image;
    const Coordinates at{origin[0], in_image.clamp(origin[1] + y, shape[1]), in_image.clamp(origin[2] + x, shape[2]),
                         in_image.clamp(origin[3] + lane, shape[3])};
    VecPrinter printer(context_, scope.kernel, 1, "sums[x]");
    const Index position = flatten(at, shape);
    const TensorType& root = scope.root().type;
    const std::string vector =
        printer.element(scope.kernel.root, root.shape == shape ? at : unflatten(position, root.shape));
    const int64_t strip = patches_[kernel + 1].strip;
    if (kernel + 1 == context_.group.size()) {
      return fill(kFinishInMemory, {{"type", type_name(root.dtype)},
                                    {"strip", strip},
                                    {"epilogue", printer.statements()},
                                    {"vector", vector},
                                    {"in_image", in_image.condition()},
                                    {"store", VecPrinter(context_, scope.kernel, 1).store(position, "results[x]")}});
    }
    return fill(kFinishInPatch, {{"strip", strip},
                                 {"epilogue", printer.statements()},
                                 {"to", in_shared(kernel + 1, y, x, lane)},
                                 {"in_image", in_image.condition()},
                                 {"vector", vector}});
  }

  const Context& context_;
  const std::vector<Patch>& patches_;
  std::vector<Coordinates> origins_;
  BlockCode code_;
};

}  // namespace

std::vector<Coordinates> patch_origins(const Context& context, const DepthwiseTiling& tiling) {
  const std::vector<Patch>& patches = tiling.patches;
  const Coordinates tile = block_coordinates(tiling.grid);
  std::vector<Coordinates> origins(patches.size());
  origins.back() = {tile[0], tile[1] * patches.back().height, tile[2] * patches.back().width,
                    tile[3] * patches.back().channels};
  for (size_t i = context.group.size(); i-- > 0;) {
    const KernelScope scope = context.scope(i);
    origins[i] = {tile[0], scope.window_down().source(origins[i + 1][1]),
                  scope.window_across().source(origins[i + 1][2]), tile[3] * patches[i].channels};
  }
  return origins;
}

BlockCode print_depthwise(const Context& context, const DepthwiseTiling& tiling, const ReadImage& read_image) {
  return DepthwisePrinter(context, tiling).print(read_image);
}

BlockCode print_blocks(const Context& context, const DepthwisePattern& /*pattern*/, const DepthwiseTiling& tiling) {
  const auto read_memory = [&](int64_t width, const Coordinates& /*in_patch*/, const Coordinates& in_image) {
    VecPrinter printer(context, context.group.front(), width);
    const std::string vector = printer.element(context.scope(0).anchor().inputs[0], in_image);
    return ImageVector{printer.statements(), vector};
  };
  return print_depthwise(context, tiling, read_memory);
}

}  // namespace modelc::codegen::gpu
