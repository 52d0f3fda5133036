#include "codegen/cpu/kernels/conv.h"

#include "base/error.h"
#include "codegen/cpu/kernels/matrix_tile.h"
#include "codegen/cpu/kernels/word_copies.h"
#include "codegen/print/text.h"

namespace modelc::codegen::cpu {
namespace {

constexpr std::string_view kConv = R"(
const idx image = $image, group = $group, first_line = $band * $band_lines;
const idx lines = least($band_lines, $out_height - first_line), rows = $out_width;
const idx first_y = first_line * $stride_y - $pad_top, end_y = first_y + (lines - 1) * $stride_y + $span_y;
f32 *left = $scratch, *steps = $steps;
if ($needs_copy) {
  $copy_band
}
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

// The next band reads `new_lines` more rows of the image.
void find_next_band(const Context& context, int64_t new_lines, Block& block) {
  const std::optional<ImageMemory> memory = image_memory(context);
  if (!memory) return;
  const Shape& shape = context.operand_shape(0);
  const int64_t line = shape[2] * shape[3];
  block.next = fill("$memory + (image * $height + end_y) * $line",
                    {{"memory", memory->start}, {"height", shape[1]}, {"line", line}});
  block.next_bytes = new_lines * line * memory->element_bytes;
}

std::string print_band_copy(const Context& context, const ImageCopy& copy) {
  const Shape& image = context.operand_shape(0);
  const VectorCode read = print_image_read(context, copy.is_planar, {"image", "group", "y", "x", "c"}, "pixel");
  return fill(copy.is_planar ? kCopyPlanes : kCopyPixels, {{"height", image[1]},
                                                           {"width", image[2]},
                                                           {"channels", copy.channels},
                                                           {"pad_left", context.window_across().pad_before},
                                                           {"padded_width", copy.width},
                                                           {"read", read.statements}});
}

// A band's copy stays in the second-level cache, but large weights need many pixels to pay for fetching them.
int64_t choose_band_lines(const Shape& result, int64_t floats_per_line, int64_t weights) {
  constexpr int64_t kBandFloats = int64_t{32} * 1024;
  constexpr int64_t kEnoughBands = 16;
  const int64_t least = ceil_div(fits_in_cache(weights) ? 48 : 128, result[2]);
  const int64_t wanted = std::max(least, std::min(kBandFloats / floats_per_line, ceil_div(result[1], kEnoughBands)));
  return ceil_div(result[1], ceil_div(result[1], wanted));
}

}  // namespace

std::string ConvPlan::text() const {
  return fmt::format("bands of {} lines, copied by {}, {}", product.max_lines, copy.is_planar ? "planes" : "pixels",
                     product.text());
}

ConvPlan plan_conv(const Site& site, std::optional<IntegerSums> integers) {
  const ir::Conv& conv = *site.anchor().as<ir::Conv>();
  const Shape& result = site.anchor().type.shape;
  const Product sizes = site.product();
  ConvPlan plan{plan_image_copy(site)};
  plan.copy.width = conv.pad_before[1] + site.operand_shape(0)[2] + conv.pad_after[1];

  if (integers && !plan.copy.is_planar) integers->chunk = choose_chunk(site, result[2], integers->terms);
  if (integers) plan.copy.channels = integers->words(plan.copy.channels);
  const int64_t depth = sizes.taps * plan.copy.channels;

  PanelProduct& product = plan.product;
  product.integers = std::move(integers);
  product.row_stride = conv.stride[1] * plan.copy.pixel_step();
  product.line_stride = conv.stride[0] * plan.copy.line_floats();
  product.depth = filter_loops(site, plan.copy, site.window_down().taps);
  product.matrix_stride = product.columns = sizes.columns;
  product.tile = choose_unpaired_tile(site, product, result[2], depth, product.row_stride);
  product.row_counts = {result[2]};
  product.max_lines = site.band_lines(choose_band_lines(result, product.line_stride, depth * sizes.columns));
  product.matrices = sizes.batches;

  const int64_t bands = ceil_div(result[1], product.max_lines);
  const int64_t parts = plan_panels(site, result[0] * bands * sizes.batches, result[0] * bands, product);
  plan.grid = {result[0], bands, sizes.batches, parts};
  return plan;
}

std::string print_task(const Context& context, const ConvPlan& plan) {
  const Shape& result = context.anchor().type.shape;
  const Window down = context.window_down();
  const int64_t band_lines = plan.product.max_lines;
  const Coordinates task = task_coordinates(plan.grid);
  const std::optional<IntegerSums>& integers = plan.product.integers;
  const std::string copy_band =
      integers ? print_band_words(context, *integers, plan.copy, band_lines) : print_band_copy(context, plan.copy);
  const auto locate_row = [&](const std::string& line, const std::string& row) {
    return RowPlace{"const idx out_y = first_line + " + line + ";",
                    conv_result_position(context, {"image", "group", "out_y", row})};
  };
  Block block{.left = "left",
              .lines = "lines",
              .rows = "rows",
              .matrix = Index::variable("group", plan.product.matrices),
              .part = task[3],
              .locate_row = locate_row,
              .row_step = "steps[0]"};
  const int64_t copy_floats = down.reach(band_lines) * plan.copy.line_floats() + plan.product.spare_floats();
  find_next_band(context, band_lines * down.stride, block);
  return fill(kConv, {{"image", task[0]},
                      {"band", task[1]},
                      {"group", task[2]},
                      {"band_lines", band_lines},
                      {"out_height", result[1]},
                      {"out_width", result[2]},
                      {"stride_y", down.stride},
                      {"pad_top", down.pad_before},
                      {"span_y", down.reach()},
                      {"scratch", context.scratch.allocate(copy_floats)},
                      {"steps", context.scratch.allocate(1)},
                      {"needs_copy", needs_copy(block.part)},
                      {"copy_band", copy_band},
                      {"panels", print_panels(context, plan.product, block)}});
}

}  // namespace modelc::codegen::cpu
