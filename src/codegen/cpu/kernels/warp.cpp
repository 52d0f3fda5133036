#include "codegen/cpu/kernels/warp.h"

#include "codegen/text.h"

namespace modelc::codegen::cpu {
namespace {

// Finds where `count` pixels of output row `y` are in a plane, as byte offsets. Clamping comes before rounding, which
// gives the same result and keeps the numbers small enough to round by addition. A NaN fails the first comparison.
constexpr std::string_view kLocateParameters =
    "const f32* m, f32 y, idx count, i32 width, i32 height, i32 stride, ivec* offsets";
constexpr std::string_view kLocate = R"(
const vec u_row = unfused(splat(m[1] * y)), v_row = unfused(splat(m[4] * y)), w_row = unfused(splat(m[7] * y));
const vec m0 = splat(m[0]), m2 = splat(m[2]), m3 = splat(m[3]), m5 = splat(m[5]), m6 = splat(m[6]), m8 = splat(m[8]);
const vec low = splat(-$margin), right = splat(width - 1 + $margin), bottom = splat(height - 1 + $margin);
vec x = to_float(LANE_NUMBERS);
for (idx i = 0; i < count; i += LANES, x += LANES) {
  const vec w = (unfused(m6 * x) + w_row) + m8;
  const vec u = ((unfused(m0 * x) + u_row) + m2) / w, v = ((unfused(m3 * x) + v_row) + m5) / w;
  const ivec column = (ivec)(lower(right, choose(u > low, u, low)) + 0x1.8p23f) - 0x4b400000;
  const ivec row = (ivec)(lower(bottom, choose(v > low, v, low)) + 0x1.8p23f) - 0x4b400000;
  *offsets++ = $offset;
}
)";

// One row of each of the six planes needs two rows of luma and one of chroma.
constexpr std::string_view kYuv420 = R"(
const f32* m = $matrix;
const f32 half_size[9] = {m[0], m[1], m[2] * 0.5f, m[3], m[4], m[5] * 0.5f, m[6] * 2, m[7] * 2, m[8]};
const i32 width = $layout[0], height = $layout[1], stride = $layout[2];
const u8 *luma = $frame, *chroma = luma + $layout[3];
i32* offsets = (i32*)$scratch;
for (idx row = task * $rows_per_task; row < least((task + 1) * $rows_per_task, $rows); ++row) {
  u8* line = $out + row * $columns;
  for (idx odd = 0; odd < 2; ++odd) {
    $locate_luma(m, 2 * row + odd, 2 * $columns, width, height, stride, (ivec*)offsets);
    for (idx x = 0; x < $columns; ++x) {
      line[odd * $plane + x] = luma[offsets[2 * x]];
      line[(2 + odd) * $plane + x] = luma[offsets[2 * x + 1]];
    }
  }
  $locate_chroma(half_size, row, $columns, width / 2, height / 2, stride, (ivec*)offsets);
  for (idx x = 0; x < $columns; ++x) {
    const u8* pair = chroma + offsets[x];
    line[4 * $plane + x] = pair[0];
    line[5 * $plane + x] = pair[1];
  }
}
)";

constexpr std::string_view kLuma = R"(
i32* offsets = (i32*)$scratch;
for (idx row = task * $rows_per_task; row < least((task + 1) * $rows_per_task, $rows); ++row) {
  $locate_luma($matrix, row, $columns, $layout[0], $layout[1], $layout[2], (ivec*)offsets);
  for (idx x = 0; x < $columns; ++x) $out[row * $columns + x] = offsets[x] < 0 ? $border : $frame[offsets[x]];
}
)";

std::string locate_function(const Context& context, int64_t margin, const std::string& offset) {
  return context.functions.intern("locate", std::string(kLocateParameters),
                                  fill(kLocate, {{"margin", margin}, {"offset", offset}}));
}

}  // namespace

Tasks print_warp(const Context& context) {
  const ir::Node& node = context.anchor();
  const bool has_border = node.as<ir::Warp>()->kind == ir::Warp::Kind::Luma;
  const int64_t columns = node.type.shape.back();
  const int64_t rows = node.type.shape[node.type.rank() - 2];
  const int64_t rows_per_task = items_per_task(rows, 3 * node.type.elements() / rows);
  const auto memory = [&](ir::Value value) { return context.signature.pointer_to(value).name; };
  const std::string outside = "(column < 0) | (column >= width) | (row < 0) | (row >= height)";
  const std::string locate_luma = has_border ? locate_function(context, 1, "(row * stride + column) | " + outside)
                                             : locate_function(context, 0, "row * stride + column");
  return {ceil_div(rows, rows_per_task),
          fill(has_border ? kLuma : kYuv420,
               {{"frame", memory(node.inputs[0])},
                {"layout", memory(node.inputs[1])},
                {"matrix", memory(node.inputs[2])},
                {"out", memory(context.kernel.root)},
                {"scratch", context.scratch.allocate(2 * columns)},
                {"rows", rows},
                {"rows_per_task", rows_per_task},
                {"columns", columns},
                {"plane", rows * columns},
                {"border", ir::Warp::kBorder},
                {"locate_luma", locate_luma},
                {"locate_chroma", has_border ? "" : locate_function(context, 0, "row * stride + 2 * column")}})};
}

}  // namespace modelc::codegen::cpu
