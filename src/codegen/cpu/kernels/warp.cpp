#include "codegen/cpu/kernels/warp.h"

#include "codegen/text.h"

namespace modelc::codegen::cpu {
namespace {

// Finds where `count` pixels of output row `y` are in `plane`, as byte offsets, and starts to fetch them. Clamping
// comes before rounding, which gives the same result and keeps the numbers small enough to round by adding 1.5 * 2^23.
// A pixel is outside if clamping changed where it rounds to.
constexpr std::string_view kLocateParameters =
    "const f32* m, f32 y, idx count, const u8* plane, i32 width, i32 height, u32 stride, u32* offsets, ivec* outside";
constexpr std::string_view kLocate = R"(
const vec u_row = splat(exact_mul(m[1], y)), v_row = splat(exact_mul(m[4], y)), w_row = splat(exact_mul(m[7], y));
const vec m0 = splat(m[0]), m2 = splat(m[2]), m3 = splat(m[3]), m5 = splat(m[5]), m6 = splat(m[6]), m8 = splat(m[8]);
const vec right = splat(width - 1), bottom = splat(height - 1);
const u32 bias = 0x4b400000u * (stride + $pixel_bytes);
vec x = to_float(LANE_NUMBERS);
for (idx i = 0; i < count; i += LANES, x += LANES) {
  const vec w = (exact_mul(m6, x) + w_row) + m8;
  const vec u = ((exact_mul(m0, x) + u_row) + m2) / w, v = ((exact_mul(m3, x) + v_row) + m5) / w;
  const vec column = lower(right, at_least(u, splat(0))) + 0x1.8p23f;
  const vec row = lower(bottom, at_least(v, splat(0))) + 0x1.8p23f;
  const uvec offset = (uvec)row * stride + (uvec)column * $pixel_bytes - bias;
  *(uvec*)(offsets + i) = offset;
  if ($has_border) *outside++ = (u + 0x1.8p23f != column) | (v + 0x1.8p23f != row);
  __builtin_prefetch(plane + offset[0]);
}
)";

// One row of each of the six planes needs two rows of luma and one of chroma. `volatile` stops the compiler from
// assembling vectors out of single bytes, which is slower than storing them. Byte stores soon fill the store
// queue, so their lines are claimed beforehand.
constexpr std::string_view kYuv420 = R"(
const f32* m = $matrix;
const f32 half_size[9] = {m[0], m[1], m[2] * 0.5f, m[3], m[4], m[5] * 0.5f, m[6] * 2, m[7] * 2, m[8]};
const i32 width = $layout[0], height = $layout[1], stride = $layout[2];
const u8 *luma = $frame, *chroma = luma + $layout[3];
u32 *even = (u32*)$scratch, *odd = even + 2 * $padded_columns, *pairs = odd + 2 * $padded_columns;
for (idx row = task * $rows_per_task; row < least((task + 1) * $rows_per_task, $rows); ++row) {
  for (idx plane = 0; plane < 6; ++plane) {
    for (idx x = 0; x < $columns; x += 64) claim($out + plane * $plane + row * $columns + x);
  }
  $locate_luma(m, 2 * row, 2 * $columns, luma, width, height, stride, even, 0);
  $locate_luma(m, 2 * row + 1, 2 * $columns, luma, width, height, stride, odd, 0);
  $locate_chroma(half_size, row, $columns, chroma, width / 2, height / 2, stride, pairs, 0);
  volatile u8* line = $out + row * $columns;
  for (idx plane = 0; plane < 4; ++plane) {
    const u32* offsets = (plane % 2 ? odd : even) + plane / 2;
    UNROLL_BY(8) for (idx x = 0; x < $columns; ++x) line[plane * $plane + x] = luma[offsets[2 * x]];
  }
  UNROLL_BY(4) for (idx x = 0; x < $columns; ++x) {
    const u8* pair = chroma + pairs[x];
    line[4 * $plane + x] = pair[0];
    line[5 * $plane + x] = pair[1];
  }
}
)";

constexpr std::string_view kLuma = R"(
u32* offsets = (u32*)$scratch;
ivec* outside = (ivec*)(offsets + $padded_columns);
for (idx row = task * $rows_per_task; row < least((task + 1) * $rows_per_task, $rows); ++row) {
  for (idx x = 0; x < $columns; x += 64) claim($out + row * $columns + x);
  $locate_luma($matrix, row, $padded_columns, $frame, $layout[0], $layout[1], $layout[2], offsets, outside);
  volatile u8* line = $out + row * $columns;
  UNROLL_BY(8) for (idx x = 0; x < $columns; ++x) line[x] = $frame[offsets[x]];
  for (idx first = 0; first < $padded_columns; first += 64) {
    ivec any = {0};
    UNROLL for (idx x = 0; x < 64; x += LANES) any |= outside[(first + x) / LANES];
    if (sum_of_lanes(to_float(any)) == 0) continue;
    for (idx x = first; x < least(first + 64, $columns); ++x) {
      if (((const i32*)outside)[x]) line[x] = $border;
    }
  }
}
)";

std::string locate_function(const Context& context, int pixel_bytes, bool has_border) {
  return context.functions.intern("locate", std::string(kLocateParameters),
                                  fill(kLocate, {{"pixel_bytes", pixel_bytes}, {"has_border", has_border}}));
}

}  // namespace

Tasks print_warp(const Context& context) {
  const ir::Node& node = context.anchor();
  const bool has_border = node.as<ir::Warp>()->kind == ir::Warp::Kind::Luma;
  const int64_t columns = node.type.shape.back();
  const int64_t rows = node.type.shape[node.type.rank() - 2];
  const int64_t rows_per_task = items_per_task(rows, 3 * node.type.elements() / rows);
  const auto memory = [&](ir::Value value) { return context.signature.pointer_to(value).name; };
  const int64_t padded_columns = round_up(columns, 64);
  return {
      ceil_div(rows, rows_per_task),
      fill(has_border ? kLuma : kYuv420, {{"frame", memory(node.inputs[0])},
                                          {"layout", memory(node.inputs[1])},
                                          {"matrix", memory(node.inputs[2])},
                                          {"out", memory(context.kernel.root)},
                                          {"scratch", context.scratch.allocate(5 * padded_columns)},
                                          {"padded_columns", padded_columns},
                                          {"rows", rows},
                                          {"rows_per_task", rows_per_task},
                                          {"columns", columns},
                                          {"plane", rows * columns},
                                          {"border", ir::Warp::kBorder},
                                          {"locate_luma", locate_function(context, 1, has_border)},
                                          {"locate_chroma", has_border ? "" : locate_function(context, 2, false)}})};
}

}  // namespace modelc::codegen::cpu
