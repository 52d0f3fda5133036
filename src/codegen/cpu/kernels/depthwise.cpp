#include "codegen/cpu/kernels/depthwise.h"

#include "base/error.h"
#include "codegen/cpu/vector_expression.h"
#include "codegen/expression.h"
#include "codegen/text.h"
#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

// A task takes one cache line of channels, as `planes` vectors, over a band of rows. It copies image rows into padded
// lines of one vector a pixel just before they are needed. Rows above and below the image are skipped, not copied.
constexpr std::string_view kDepthwise = R"(
const idx image = $image, first_channel = $channel_block * $planes * LANES, first_line = $band * $band_lines;
const idx planes = least($planes, ($outputs - first_channel + LANES - 1) / LANES);
const idx first_y = first_line * $stride_y - $pad_top;
vec* copy = (vec*)$scratch;
const char* filters = (const char*)((const vec*)$weights + first_channel / LANES * $taps_y * $channels * $taps_x);
for (idx line = 0; line < 2 * $taps_y * $channels * $taps_x; ++line) __builtin_prefetch(filters + line * 64);
idx y = most(first_y, 0);
for (idx out_y = first_line; out_y < least(first_line + $band_lines, $out_height); ++out_y) {
  const idx top = out_y * $stride_y - $pad_top;
  for (y = most(y, top); y < least(top + $span_y, $height); ++y) {
    for (idx c = 0; c < $channels; ++c) {
      vec* line = copy + ((y - first_y) * $channels + c) * $planes * $line_length;
      UNROLL for (idx plane = 0; plane < $planes; ++plane) {
        for (idx x = 0; x < $pad_left; ++x) line[plane * $line_length + x] = splat(0);
        for (idx x = $pad_left + $width; x < $line_length; ++x) line[plane * $line_length + x] = splat(0);
      }
      for (idx x = 0; x < $width; ++x) {
        $prefetch
        UNROLL for (idx plane = 0; plane < $planes; ++plane) {
          if ($is_ragged && plane >= planes) break;
          const idx channel = first_channel + plane * LANES;
          $read
          line[plane * $line_length + $pad_left + x] = pixel;
        }
      }
    }
  }
  const idx first_tap = (most(-top, 0) + $dilation_y - 1) / $dilation_y;
  const idx end_tap = least($taps_y, (most($height - top, 0) + $dilation_y - 1) / $dilation_y);
  for (idx first_x = 0; first_x < $out_width; first_x += $tile) {
    for (idx plane = 0; plane < planes; ++plane) {
      const idx channel = first_channel + plane * LANES;
      vec sum[$tile];
      UNROLL for (idx i = 0; i < $tile; ++i) sum[i] = splat(0);
      for (idx tap_y = first_tap; tap_y < end_tap; ++tap_y) {
        for (idx c = 0; c < $channels; ++c) {
          const idx source = (top + tap_y * $dilation_y - first_y) * $channels + c;
          const vec* line = copy + (source * $planes + plane) * $line_length + first_x * $stride_x;
          const vec* taps = (const vec*)$weights + ((channel / LANES * $taps_y + tap_y) * $channels + c) * $taps_x;
          $filter_line
        }
      }
      UNROLL for (idx i = 0; i < $tile; ++i) {
        const idx out_x = first_x + i;
        if ($out_width % $tile != 0 && out_x >= $out_width) break;
        const vec result = sum[i];
        $write
      }
    }
  }
}
)";

struct Filter {
  ir::Conv conv;
  int64_t taps = 0;        // along x
  int64_t width = 0;       // of the image
  int64_t tile = 0;        // outputs summed at once
  int64_t held_taps = 0;   // weights in registers at once
  bool spans_row = false;  // the tile is the whole row, so it is known which pixels are padding
};

// Each pixel is loaded once and added to every output that it reaches.
std::string print_filter_line(const Filter& filter) {
  const int64_t stride = filter.conv.stride[1];
  const int64_t dilation = filter.conv.dilation[1];
  std::string text;
  for (int64_t first = 0; first < filter.taps; first += filter.held_taps) {
    std::map<int64_t, std::string> uses_of_pixel;
    for (int64_t tap = first; tap < std::min(first + filter.held_taps, filter.taps); ++tap) {
      text += fmt::format("const vec w{0} = taps[{0}];\n", tap);
      for (int64_t i = 0; i < filter.tile; ++i) {
        uses_of_pixel[i * stride + tap * dilation] += fmt::format(" sum[{0}] = accumulate(sum[{0}], p, w{1});", i, tap);
      }
    }
    for (const auto& [pixel, uses] : uses_of_pixel) {
      const int64_t x = pixel - filter.conv.pad_before[1];
      if (filter.spans_row && (x < 0 || x >= filter.width)) continue;
      text += fmt::format("{{ const vec p = line[{}];{} }}\n", pixel, uses);
    }
  }
  return text;
}

// [vector of outputs][tap y][channel of the group][tap x][lane]
Pointer pack_filters(const Context& context) {
  const ir::Value value = context.anchor().inputs[1];
  const Shape shape = context.operand_shape(1);
  const int64_t lanes = context.isa.lanes;
  const int64_t taps = shape[0] * shape[1] * shape[2];
  const auto pack = [graph = context.signature.fusion().graph, value, shape, lanes, taps](std::span<std::byte> bytes) {
    const Tensor weights = float_constant(*graph, value, DType::F32);
    auto* out = reinterpret_cast<float*>(bytes.data());
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t y = tap / (shape[1] * shape[2]);
      const int64_t packed_tap = (y * shape[2] + tap % shape[2]) * shape[1] + tap / shape[2] % shape[1];
      for (int64_t o = 0; o < shape[3]; ++o) {
        out[(o / lanes * taps + packed_tap) * lanes + o % lanes] = weights.data<float>()[tap * shape[3] + o];
      }
    }
  };
  return context.signature.packed(value, "filters", DType::F32, taps * round_up(shape[3], lanes), pack);
}

// A task's pixels are a whole row of channels apart, too far for the processor to see what comes next. When they are
// half a page apart they also compete for the same cache sets, and fetching for a later task does better.
std::string print_prefetch(const Context& context, const Coordinates& pixel) {
  constexpr int64_t kPixelsAhead = 48;
  constexpr int64_t kChannelsAhead = 32;
  constexpr int64_t kWidePixel = 512;
  const std::optional<Address> address = address_of(context, context.anchor().inputs[0], pixel);
  if (!address) return "";
  const Index first_channel = Index::variable("first_channel", context.anchor().type.shape[3]);
  const Index position = address->position.substitute("channel", first_channel);
  const int64_t step = position.stride_of("x").value_or(0);
  return fmt::format("__builtin_prefetch({} + ({}), 0, 2);", context.signature.pointer_to(address->value).name,
                     (position + (step >= kWidePixel ? kChannelsAhead : step * kPixelsAhead)).text());
}

Filter choose_filter(const Context& context) {
  const int64_t out_width = context.anchor().type.shape[2];
  Filter filter{*context.anchor().as<ir::Conv>(), context.operand_shape(1)[1], context.operand_shape(0)[2]};
  filter.held_taps = std::min<int64_t>(filter.taps, 7);
  const int64_t most = std::min<int64_t>(context.isa.registers - filter.held_taps - 1, 16);
  filter.tile = ceil_div(out_width, ceil_div(out_width, most));
  for (int64_t tile = most; tile >= 8; --tile) {
    if (out_width % tile == 0 && out_width % filter.tile != 0) filter.tile = tile;
  }
  filter.spans_row = filter.tile == out_width;
  return filter;
}

}  // namespace

std::optional<Tasks> print_depthwise(const Context& context) {
  constexpr int64_t kMaxTapsAlongX = 64;
  const ir::Node& node = context.anchor();
  const ir::Conv& conv = *node.as<ir::Conv>();
  const Shape& result = node.type.shape;
  const Shape& image = context.operand_shape(0);
  const Shape& weights = context.operand_shape(1);
  const int64_t lanes = context.isa.lanes;
  const int64_t group_outputs = weights[3] / conv.groups;
  if (conv.groups == 1 || (group_outputs >= lanes && weights[2] > 1) || weights[1] > kMaxTapsAlongX ||
      !ir::is_constant(context.graph(), node.inputs[1])) {
    return std::nullopt;
  }

  const Filter filter = choose_filter(context);
  const int64_t planes = artifact::kAlignment / 4 / lanes;
  const int64_t span_y = (weights[0] - 1) * conv.dilation[0] + 1;
  const int64_t last_read =
      (round_up(result[2], filter.tile) - 1) * conv.stride[1] + (weights[1] - 1) * conv.dilation[1];
  const int64_t line_length = std::max(last_read + 1, conv.pad_before[1] + image[2]);
  const int64_t band_lines = ceil_div(result[1], ceil_div(result[1], 16));
  const int64_t band_vectors = ((band_lines - 1) * conv.stride[0] + span_y) * weights[2] * planes * line_length;
  const Shape tasks{result[0], ceil_div(result[1], band_lines), ceil_div(result[3], planes * lanes)};
  const Coordinates task = unflatten(Index::variable("task", element_count(tasks)), tasks);

  const Index batch = Index::variable("image", result[0]);
  const LaneAxis channel{"channel", result[3]};
  const Index source_channel = channel.index() / group_outputs * weights[2] + Index::variable("c", weights[2]);
  const Coordinates pixel{batch, Index::variable("y", image[1]), Index::variable("x", image[2]), source_channel};
  const Coordinates out{batch, Index::variable("out_y", result[1]), Index::variable("out_x", result[2]),
                        channel.index()};
  return Tasks{
      element_count(tasks),
      fill(kDepthwise, {{"image", task[0]},
                        {"band", task[1]},
                        {"channel_block", task[2]},
                        {"band_lines", band_lines},
                        {"planes", planes},
                        {"is_ragged", ceil_div(result[3], lanes) % planes},
                        {"height", image[1]},
                        {"width", image[2]},
                        {"channels", weights[2]},
                        {"out_height", result[1]},
                        {"out_width", result[2]},
                        {"outputs", result[3]},
                        {"taps_y", weights[0]},
                        {"taps_x", weights[1]},
                        {"stride_y", conv.stride[0]},
                        {"stride_x", conv.stride[1]},
                        {"dilation_y", conv.dilation[0]},
                        {"span_y", span_y},
                        {"pad_top", conv.pad_before[0]},
                        {"pad_left", conv.pad_before[1]},
                        {"line_length", line_length},
                        {"tile", filter.tile},
                        {"prefetch", print_prefetch(context, pixel)},
                        {"scratch", context.scratch.allocate(band_vectors * lanes)},
                        {"read", print_vector_read(context, channel, node.inputs[0], pixel, "pixel").statements},
                        {"weights", pack_filters(context).name},
                        {"filter_line", print_filter_line(filter)},
                        {"write", print_vector_write(context, channel, flatten(out, result), "result").statements}})};
}

}  // namespace modelc::codegen::cpu
