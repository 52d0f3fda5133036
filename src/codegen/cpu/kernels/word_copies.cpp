#include "codegen/cpu/kernels/word_copies.h"

#include "base/error.h"
#include "codegen/cpu/kernels/panels.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::cpu {
namespace {

// A vector's worth of rows is measured and then rounded, while they are in the first-level cache.
constexpr std::string_view kRoundRows = R"(
for (idx top = 0; top < rows; top += LANES) {
  const idx count = least(LANES, rows - top);
  vec squares[LANES];
  for (idx i = 0; i < count; ++i) {
    const idx m = first_row + top + i;
    vec sum = {0};
    UNROLL_BY(4) for (idx k = 0; k < $depth; k += LANES) {
      $read
      const vec x = choose(first_lanes($lanes), a * load($gains + k), splat(0));
      sum += x * x;
    }
    squares[i] = sum;
  }
  const vec step = step_of_squares(sum_of_each(squares, count)), factors = 1 / step;
  store(steps + top, step);
  for (idx i = 0; i < count; ++i) {
    const idx m = first_row + top + i;
    f32* words = left + (top + i) * $stride;
    UNROLL_BY(4) for (idx k = 0; k < $depth; k += LANES) {
      $read
      const uvec whole = $round(choose(first_lanes($lanes), a * load($gains + k), splat(0)), splat(factors[i]), 0);
      $store
    }
  }
}
)";

constexpr std::string_view kCopyRowsOnGrid = R"(
$find_offset
for (idx m = first_row; m < first_row + rows; ++m) {
  f32* words = left + (m - first_row) * $stride;
  UNROLL_BY(4) for (idx k = 0; k < $depth; k += LANES) {
    $read
    const uvec whole = nearest(a, splat($factor), $offset);
    $store
  }
}
)";

// The band's step is that of its longest patch, which is found from the squares of each pixel.
constexpr std::string_view kMeasureBand = R"(
f32* squares = $squares;
for (idx y = first_y; y < end_y; ++y) {
  f32* line = squares + (y - first_y) * $padded_width;
  for (idx x = 0; x < $padded_width; x += LANES) store(line + x, splat(0));
  if (y < 0 || y >= $height) continue;
  $measure_line
}
vec longest = {0};
for (idx line = 0; line < lines; ++line) {
  for (idx x = 0; x <= $last_x; x += LANES) {
    vec patch = {0};
    UNROLL_BY(3) for (idx tap_y = 0; tap_y < $taps_y; ++tap_y) {
      UNROLL_BY(3) for (idx tap_x = 0; tap_x < $taps_x; ++tap_x) patch += load(squares + $tap_position);
    }
    const ivec starts_patch = first_lanes($last_x + 1 - x) & ((uvec)(LANE_NUMBERS + (i32)x) % $stride_x == 0);
    longest = maximum(longest, choose(starts_patch, patch, splat(0)));
  }
}
FOLD_LANES(longest, maximum);
const vec step = step_of_squares(longest), factor = 1 / step;
steps[0] = step[0];
)";

constexpr std::string_view kMeasurePixels = R"(
for (idx first_x = 0; first_x < $width; first_x += LANES) {
  const idx count = least(LANES, $width - first_x);
  vec sums[LANES];
  for (idx x = first_x; x < first_x + count; ++x) {
    vec sum = {0};
    UNROLL_BY(4) for (idx c = 0; c < $channels; c += LANES) {
      $read
      const vec evened = $evened;
      sum += evened * evened;
    }
    sums[x - first_x] = sum;
  }
  store(line + $pad_left + first_x, sum_of_each(sums, count));
}
)";

constexpr std::string_view kMeasurePlanes = R"(
for (idx x = 0; x < $width; x += LANES) {
  vec sum = {0};
  UNROLL_BY(4) for (idx c = 0; c < $channels; ++c) {
    $read
    const vec evened = $evened;
    sum += evened * evened;
  }
  store(line + $pad_left + x, sum);
}
)";

// As in the copies of floats, a vector may spill past its run, and the next run or the padding then covers that.
constexpr std::string_view kCopyPixelWords = R"(
for (idx y = first_y; y < end_y; ++y) {
  f32* line = left + (y - first_y) * $padded_width * $words;
  const idx is_inside = y >= 0 && y < $height;
  for (idx i = 0; i < $pad_left * $words; i += LANES) store(line + i, blank);
  for (idx x = 0; x < $width && is_inside; ++x) {
    f32* words = line + ($pad_left + x) * $words;
    UNROLL_BY(4) for (idx c = 0; c < $channels; c += LANES) {
      $read
      const uvec whole = $whole;
      $store
    }
  }
  for (idx i = ($pad_left + is_inside * $width) * $words; i < $padded_width * $words; i += LANES) store(line + i, blank);
}
)";

constexpr std::string_view kCopyPlaneWords = R"(
for (idx y = first_y; y < end_y; ++y) {
  const idx is_inside = y >= 0 && y < $height;
  for (idx word = 0; word < $words; ++word) {
    f32* line = left + ((y - first_y) * $words + word) * $padded_width;
    for (idx i = 0; i < $pad_left; i += LANES) store(line + i, blank);
    for (idx x = 0; x < $width && is_inside; x += LANES) {
      uvec terms = {0};
      UNROLL for (int i = 0; i < $per_word; ++i) {
        const idx c = word * $per_word + i;
        if ($channels % $per_word != 0 && c >= $channels) break;
        $read
        terms |= $whole << (32 - 32 / $per_word) >> (32 - 32 / $per_word * (i + 1));
      }
      store(line + $pad_left + x, (vec)terms);
    }
    for (idx i = $pad_left + is_inside * $width; i < $padded_width; i += LANES) store(line + i, blank);
  }
}
)";

// Stores the vector `whole`, whose first lane is this channel of a row that starts at `words`.
std::string print_word_store(const IntegerSums& sums, const char* channel) {
  if (sums.is_split()) {
    return fmt::format("store_split(words + ({0} + {0} / {1} * {1}) / 4, whole, {1});", channel, sums.chunk);
  }
  return fmt::format("store_as_u{}(words + {} / {}, whole);", 32 / sums.per_word(), channel, sums.per_word());
}

const char* rounding_function(const IntegerSums& sums) {
  return sums.terms == Terms::Halves ? "nearest_half" : "nearest";
}

std::string place_gains(const Context& context, const IntegerSums& sums) {
  return place_numbers(context, sums.layout(context) + " gains", sums.gains);
}

std::string print_band_measure(const Context& context, const ImageCopy& copy, int64_t band_lines,
                               const std::string& read, const std::string& evened) {
  const Shape& image = context.operand_shape(0);
  const Window down = context.window_down();
  const Window across = context.window_across();
  const int64_t channels = context.product().tap_depth();
  const std::string measure_line =
      fill(copy.is_planar ? kMeasurePlanes : kMeasurePixels, {{"width", image[2]},
                                                              {"channels", channels},
                                                              {"read", read},
                                                              {"evened", evened},
                                                              {"pad_left", across.pad_before}});
  const Index tap_line =
      Index::variable("line", band_lines) * down.stride + Index::variable("tap_y", down.taps) * down.dilation;
  const Index tap_column = Index::variable("x", copy.width) + Index::variable("tap_x", across.taps) * across.dilation;
  return fill(kMeasureBand, {{"squares", context.scratch.allocate(down.reach(band_lines) * copy.width)},
                             {"padded_width", copy.width},
                             {"height", image[1]},
                             {"measure_line", measure_line},
                             {"last_x", (context.anchor().type.shape[2] - 1) * across.stride},
                             {"taps_y", down.taps},
                             {"taps_x", across.taps},
                             {"tap_position", tap_line * copy.width + tap_column},
                             {"stride_x", across.stride}});
}

}  // namespace

std::string print_row_words(const Context& context, const IntegerSums& sums, const std::string& read, int64_t stride) {
  const LaneAxis k{"k", context.product().depth};
  if (!sums.grid) {
    return fill(kRoundRows, {{"depth", k.extent},
                             {"read", read},
                             {"lanes", lanes_in_use(context, k)},
                             {"gains", place_gains(context, sums)},
                             {"round", rounding_function(sums)},
                             {"store", print_word_store(sums, "k")},
                             {"stride", stride}});
  }
  std::string find_offset;
  const std::string offset = print_byte_offset(context, sums, find_offset);
  return fill(kCopyRowsOnGrid, {{"find_offset", find_offset},
                                {"depth", k.extent},
                                {"read", read},
                                {"store", print_word_store(sums, "k")},
                                {"stride", stride},
                                {"factor", float_literal(1 / sums.grid->step)},
                                {"offset", offset}});
}

std::string print_band_words(const Context& context, const IntegerSums& sums, const ImageCopy& copy,
                             int64_t band_lines) {
  const Shape& image = context.operand_shape(0);
  const int64_t channels = context.product().tap_depth();
  const std::string read =
      print_image_read(context, copy.is_planar, {"image", "group", "y", "x", "c"}, "pixel").statements;
  std::string start;
  const std::string offset = print_byte_offset(context, sums, start);
  start += fmt::format("const vec blank = (vec)((uvec){{0}} + {} * 0x01010101u);\n", offset);
  std::string evened = "pixel";
  if (sums.grid) {
    start += fmt::format("const vec factor = splat({});\n", float_literal(1 / sums.grid->step));
  } else {
    evened =
        fill(copy.is_planar ? "pixel * $gains[group * $channels + c]" : "pixel * load($gains + group * $channels + c)",
             {{"gains", place_gains(context, sums)}, {"channels", channels}});
    // A half that fills a word up must not be NaN.
    const std::string lanes = lanes_in_use(context, copy.is_planar ? LaneAxis{"x", image[2]} : LaneAxis{"c", channels});
    evened = fmt::format("choose(first_lanes({}), {}, splat(0))", lanes, evened);
    start += print_band_measure(context, copy, band_lines, read, evened);
  }
  return start + fill(copy.is_planar ? kCopyPlaneWords : kCopyPixelWords,
                      {{"height", image[1]},
                       {"width", image[2]},
                       {"channels", channels},
                       {"words", copy.channels},
                       {"per_word", sums.per_word()},
                       {"pad_left", context.window_across().pad_before},
                       {"padded_width", copy.width},
                       {"read", read},
                       {"store", print_word_store(sums, "c")},
                       {"whole", fmt::format("{}({}, factor, {})", rounding_function(sums), evened, offset)}});
}

}  // namespace modelc::codegen::cpu
