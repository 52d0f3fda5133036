#include "codegen/cpu/kernels/conv.h"

#include "codegen/cpu/kernels/panels.h"
#include "codegen/cpu/vector_expression.h"
#include "codegen/expression.h"
#include "codegen/text.h"

namespace modelc::codegen::cpu {
namespace {

constexpr std::string_view kConv = R"(
const idx image = $image, group = $group, first_line = $band * $band_lines;
const idx lines = least($band_lines, $out_height - first_line), rows = $out_width;
const idx first_y = first_line * $stride_y - $pad_top, end_y = first_y + (lines - 1) * $stride_y + $span_y;
f32* left = $scratch;
$copy_band
$panels
)";

// Each vector may spill past its run. The next run or the padding then covers that.
constexpr std::string_view kCopyPixels = R"(
for (idx y = first_y; y < end_y; ++y) {
  f32* line = left + (y - first_y) * $padded_width * $channels;
  const idx is_inside = y >= 0 && y < $height;
  for (idx i = 0; i < $pad_left * $channels; i += LANES) store(line + i, splat(0));
  for (idx x = 0; x < $width && is_inside; ++x) {
    for (idx c = 0; c < $channels; c += LANES) {
      $read
      store(line + ($pad_left + x) * $channels + c, pixel);
    }
  }
  for (idx i = ($pad_left + is_inside * $width) * $channels; i < $padded_width * $channels; i += LANES) store(line + i, splat(0));
}
)";

constexpr std::string_view kCopyPlanes = R"(
for (idx y = first_y; y < end_y; ++y) {
  const idx is_inside = y >= 0 && y < $height;
  for (idx c = 0; c < $channels; ++c) {
    f32* line = left + ((y - first_y) * $channels + c) * $padded_width;
    for (idx i = 0; i < $pad_left; i += LANES) store(line + i, splat(0));
    for (idx x = 0; x < $width && is_inside; x += LANES) {
      $read
      store(line + $pad_left + x, pixel);
    }
    for (idx i = $pad_left + is_inside * $width; i < $padded_width; i += LANES) store(line + i, splat(0));
  }
}
)";

// Joins loops that walk both operands as one longer loop would.
std::vector<DepthLoop> merge_loops(const std::vector<DepthLoop>& loops) {
  std::vector<DepthLoop> merged;
  for (const DepthLoop& loop : loops) {
    if (loop.count == 1) continue;
    if (!merged.empty() && merged.back().left_stride == loop.count * loop.left_stride &&
        merged.back().right_stride == loop.count * loop.right_stride) {
      merged.back() = {merged.back().count * loop.count, loop.left_stride, loop.right_stride};
    } else {
      merged.push_back(loop);
    }
  }
  return merged;
}

// The next band reads `new_lines` more rows of the image.
void find_next_band(const Context& context, int64_t new_lines, BlockProduct& product) {
  const Shape& shape = context.operand_shape(0);
  const Index position = Index::variable("position", element_count(shape));
  const std::optional<Address> address = address_of(context, context.anchor().inputs[0], unflatten(position, shape));
  if (!address || address->position.stride_of("position") != 1) return;
  const int64_t line = shape[2] * shape[3];
  product.next_block = fill("$memory + $start + (image * $height + end_y) * $line",
                            {{"memory", context.signature.pointer_to(address->value).name},
                             {"start", address->position.min()},
                             {"height", shape[1]},
                             {"line", line}});
  product.next_block_bytes = new_lines * line * 4;
}

// A band's copy stays in the second-level cache, but large weights need many pixels to pay for fetching them.
int64_t choose_band_lines(const Shape& result, int64_t floats_per_line, int64_t weights) {
  constexpr int64_t kBandFloats = int64_t{32} * 1024;

  constexpr int64_t kEnoughBands = 16;
  const int64_t least = ceil_div(weights <= kCachedWeights ? 48 : 128, result[2]);
  const int64_t wanted = std::max(least, std::min(kBandFloats / floats_per_line, ceil_div(result[1], kEnoughBands)));
  return ceil_div(result[1], ceil_div(result[1], wanted));
}

}  // namespace

Tasks print_conv(const Context& context) {
  const ir::Node& node = context.anchor();
  const ir::Conv& conv = *node.as<ir::Conv>();
  const Shape& result = node.type.shape;
  const Shape& image = context.operand_shape(0);
  const Shape& weights = context.operand_shape(1);
  const int64_t channels = weights[2];
  const int64_t outputs = weights[3];
  const int64_t padded_width = conv.pad_before[1] + image[2] + conv.pad_after[1];
  const int64_t line_floats = padded_width * channels;
  const int64_t span_y = (weights[0] - 1) * conv.dilation[0] + 1;
  const int64_t band_lines =
      choose_band_lines(result, conv.stride[0] * line_floats, element_count(weights) / conv.groups);
  const int64_t bands = ceil_div(result[1], band_lines);

  // The copy keeps whichever of x and the channel is contiguous in the image, so that it needs no transposing.
  const Index batch = Index::variable("image", result[0]);
  const Index group = Index::variable("group", conv.groups);
  const LaneAxis x{"x", image[2]};
  const LaneAxis c{"c", channels};
  const Coordinates pixel{batch, Index::variable("y", image[1]), x.index(), group * channels + c.index()};
  const VectorCode by_pixel = print_vector_read(context, c, node.inputs[0], pixel, "pixel");
  const VectorCode by_plane = print_vector_read(context, x, node.inputs[0], pixel, "pixel");
  const bool is_planar =
      by_plane.lane_loops < by_pixel.lane_loops ||
      (by_plane.lane_loops == by_pixel.lane_loops && channels < std::min(context.isa.lanes, image[2]));

  const int64_t x_stride = is_planar ? 1 : channels;
  BlockProduct product{choose_tile(context.isa, result[2], ceil_div(outputs / conv.groups, context.isa.lanes),
                                   conv.stride[1] * x_stride)};

  const DepthLoop tap_y{weights[0], conv.dilation[0] * line_floats, weights[1] * channels * outputs};
  const DepthLoop tap_x{weights[1], conv.dilation[1] * x_stride, channels * outputs};
  const DepthLoop channel{channels, is_planar ? padded_width : 1, outputs};
  product.depth = merge_loops(is_planar ? std::vector{tap_y, channel, tap_x} : std::vector{tap_y, tap_x, channel});
  product.row_counts = {result[2]};
  product.max_lines = band_lines;
  product.line_stride = conv.stride[0] * line_floats;
  product.row_stride = conv.stride[1] * x_stride;
  product.matrices = conv.groups;
  product.matrix_stride = product.columns = outputs / conv.groups;
  product.matrix = group;
  product.uses_of_weights = result[0] * bands;
  product.locate_row = "const idx out_y = first_line + line;";
  const Coordinates out{batch, Index::variable("out_y", result[1]), Index::variable("row", result[2]),
                        group * product.columns};
  product.position = flatten(out, result);
  find_next_band(context, band_lines * conv.stride[0], product);

  const int64_t panels =
      panels_per_task(context, product, result[0] * bands * conv.groups, weights[0] * weights[1] < 4);
  const Shape tasks{result[0], bands, conv.groups, ceil_div(panel_count(context, product), panels)};
  const Coordinates task = unflatten(Index::variable("task", element_count(tasks)), tasks);
  const std::string copy_band =
      fill(is_planar ? kCopyPlanes : kCopyPixels, {{"height", image[1]},
                                                   {"width", image[2]},
                                                   {"channels", channels},
                                                   {"pad_left", conv.pad_before[1]},
                                                   {"padded_width", padded_width},
                                                   {"read", (is_planar ? by_plane : by_pixel).statements}});
  return {
      element_count(tasks),
      fill(kConv, {{"image", task[0]},
                   {"band", task[1]},
                   {"group", task[2]},
                   {"band_lines", band_lines},
                   {"out_height", result[1]},
                   {"out_width", result[2]},
                   {"stride_y", conv.stride[0]},
                   {"pad_top", conv.pad_before[0]},
                   {"span_y", span_y},
                   {"scratch", context.scratch.allocate(((band_lines - 1) * conv.stride[0] + span_y) * line_floats)},
                   {"copy_band", copy_band},
                   {"panels", print_panels(context, product, task[3] * panels, panels)}})};
}

}  // namespace modelc::codegen::cpu
