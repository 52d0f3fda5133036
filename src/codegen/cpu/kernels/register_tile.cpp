#include "codegen/cpu/kernels/register_tile.h"

#include <functional>
#include <limits>

#include "base/error.h"
#include "codegen/cpu/kernels/matrix_tile.h"
#include "codegen/cpu/kernels/paired_sums.h"
#include "codegen/print/text.h"

namespace modelc::codegen::cpu {
namespace {

constexpr std::string_view kTileParameters =
    "const f32* left, const void* panel, vec* kept, const char* ahead, vec* sums";
constexpr std::string_view kTile = R"(
const $element* right = panel;
vec sum[$rows][$vectors];
UNROLL for (int i = 0; i < $rows * $vectors; ++i) sum[i / $vectors][i % $vectors] = $start;
for (idx outer = 0; outer < $outer_count; ++outer) {
  for (idx middle = 0; middle < $middle_count; ++middle) {
    const f32* a = left + outer * $outer_stride + middle * $middle_stride;
    for (idx inner = 0; inner < $inner_count; inner += $unroll, a += $unroll * $inner_stride) {
      UNROLL for (int byte = 0; byte < $prefetch_bytes * $unroll; byte += 64) __builtin_prefetch(ahead + byte, 0, 2);
      ahead += $prefetch_bytes * $unroll;
      UNROLL for (int k = 0; k < $unroll; ++k, right += $vectors * LANES) {
        $step
      }
    }
  }
}
UNROLL for (int i = 0; i < $rows * $vectors; ++i) sums[i] = sum[i / $vectors][i % $vectors];
)";

constexpr std::string_view kTileOfHalves = R"(
const f32* right = panel;
vec sum[$rows][$vectors];
UNROLL for (int i = 0; i < $rows * $vectors; ++i) sums[i] = $start, sum[i / $vectors][i % $vectors] = splat(0);
idx run = 0;
for (idx outer = 0; outer < $outer_count; ++outer) {
  for (idx middle = 0; middle < $middle_count; ++middle) {
    const f32* a = left + outer * $outer_stride + middle * $middle_stride;
    for (idx inner = 0; inner < $inner_count; inner += $unroll, a += $unroll * $inner_stride, run += $unroll) {
      if ($has_many_runs && run + $unroll > $half_run) empty_halves(sums, sum[0], $rows * $vectors), run = 0;
      UNROLL for (int byte = 0; byte < $prefetch_bytes * $unroll; byte += 64) __builtin_prefetch(ahead + byte, 0, 2);
      ahead += $prefetch_bytes * $unroll;
      UNROLL for (int k = 0; k < $unroll; ++k, right += $vectors * LANES) {
        $step
      }
    }
  }
}
empty_halves(sums, sum[0], $rows * $vectors);
)";

// A core fetches four streams faster than one, so this walks the quarters of its panel side by side. Near their ends
// it prefetches the quarters of the next panel.
constexpr std::string_view kStreamingTile = R"(
vec sum[$rows][$vectors];
UNROLL for (int i = 0; i < $rows * $vectors; ++i) sum[i / $vectors][i % $vectors] = splat(0);
for (idx step = 0; step < $quarter; ++step) {
  const idx distance = step + $lead < $quarter ? $lead : $lead + 3 * $quarter;
  UNROLL for (int stream = 0; stream < 4; ++stream) {
    const idx k = stream * $quarter;
    const f32* a = left + step * $inner_stride;
    const $element* right = (const $element*)panel + (k + step) * $vectors * LANES;
    const char* wanted = (const char*)(right + distance * $vectors * LANES);
    UNROLL for (int byte = 0; byte < $vectors * LANES * sizeof *right; byte += 64) __builtin_prefetch(wanted + byte);
    $step
  }
}
UNROLL for (int i = 0; i < $rows * $vectors; ++i) sums[i] = sum[i / $vectors][i % $vectors];
)";

// The shorter side of the tile is held in registers while the longer one passes through.
constexpr std::string_view kTallStep = R"(
vec b[$vectors];
UNROLL for (int v = 0; v < $vectors; ++v) b[v] = $load(right + v * LANES);
UNROLL for (int r = 0; r < $rows; ++r) {
  const vec x = $broadcast(a + r * $row_stride + k * $inner_stride);
  UNROLL for (int v = 0; v < $vectors; ++v) sum[r][v] = $accumulate(sum[r][v], x, b[v]);
}
)";

constexpr std::string_view kNarrowStep = R"(
const vec b = $load(right);
UNROLL for (int r = 0; r < $rows; ++r) sum[r][0] = accumulate_from(sum[r][0], a + r * $row_stride + k * $inner_stride, b);
)";

constexpr std::string_view kWideStep = R"(
vec x[$rows];
UNROLL for (int r = 0; r < $rows; ++r) x[r] = $broadcast(a + r * $row_stride + k * $inner_stride);
UNROLL for (int v = 0; v < $vectors; ++v) {
  const vec b = $load(right + v * LANES);
  UNROLL for (int r = 0; r < $rows; ++r) sum[r][v] = $accumulate(sum[r][v], x[r], b);
}
)";

// Whether a panel stays in the first-level cache, which allows a wider tile. That was measured to pay only in 16 lanes.
bool is_near(const Isa& isa, double vectors, int64_t depth) {
  constexpr double kNearVectors = 400;
  return isa.lanes == 16 && vectors * static_cast<double>(depth) <= kNearVectors;
}

// Per step of the summed axis, on a core with two multiply-add units of latency 4 that loads two vectors a cycle.
// Loads also cost a little beside the arithmetic, those of a panel that comes from further away most.
double plain_cycles(double r, double v, bool near) {
  return std::max({r * v / 2, (r + v) / 2, 4.5}) + 0.02 * r + (near ? 0.03 : 0.25) * v;
}

// Paired sums are fast enough to wait for such a panel.
double paired_cycles(double r, double v, bool near) {
  return std::max({r * v * 11 / 32, (r + v) / 2, near ? 3.0 : 3 * v}) + 0.1 * r + (near ? 0.03 : 0.25) * v;
}

struct Cover {
  TileShape tile;
  double cycles = std::numeric_limits<double>::infinity();  // for one step of all rows and vectors
};

Cover cheapest_cover(int64_t rows, int64_t vectors, const std::function<bool(int64_t, int64_t)>& fits,
                     const std::function<double(double, double)>& tile_cycles) {
  constexpr int64_t kMaxRows = 12;
  constexpr int64_t kMaxVectors = 8;
  const auto cycles_of = [&](int64_t count, int64_t r, int64_t v) {
    return v == 0 ? 0 : static_cast<double>(count) * tile_cycles(static_cast<double>(r), static_cast<double>(v));
  };
  Cover best;
  for (int64_t r = 1; r <= std::min(rows, kMaxRows); ++r) {
    for (int64_t v = 1; v <= std::min(vectors, kMaxVectors) && fits(r, v); ++v) {
      double cycles = 0;
      for (const TileRun& run : cover_rows(rows, r)) {
        cycles += cycles_of(run.count * (vectors / v), run.height, v) + cycles_of(run.count, run.height, vectors % v);
      }
      if (cycles < best.cycles) best = {{r, v}, cycles};
    }
  }
  return best;
}

Cover cheapest_plain_cover(const Isa& isa, int64_t rows, int64_t vectors, int64_t depth, int64_t row_stride,
                           double row_cycles = 0) {
  // Rows a whole page apart share one set of the first-level cache.
  const auto fits = [&](int64_t r, int64_t v) {
    return r * v + std::min(r, v) + 1 <= isa.registers && (r <= 8 || row_stride % 1024 != 0);
  };
  return cheapest_cover(rows, vectors, fits, [&](double r, double v) {
    return plain_cycles(r, v, is_near(isa, v, depth)) + r * row_cycles;
  });
}

int64_t unroll_of(int64_t count) {
  for (const int64_t factor : {4, 3, 2, 5, 7}) {
    if (count % factor == 0) return factor;
  }
  return 1;
}

}  // namespace

std::vector<TileRun> cover_rows(int64_t rows, int64_t tile_rows) {
  std::vector<TileRun> runs;
  while (rows % tile_rows != 0) {
    runs.push_back({std::min(rows, tile_rows - 1), 1});
    rows -= runs.back().height;
  }
  if (rows > 0) runs.push_back({tile_rows, rows / tile_rows});
  return runs;
}

TileShape choose_tile(const Isa& isa, int64_t rows, int64_t vectors, int64_t depth, int64_t row_stride, Terms terms) {
  Isa left_over = isa;
  // Without VNNI, the products take a register on their way to the sum.
  if (terms == Terms::Shorts && !isa.multiplies_bytes) --left_over.registers;
  // To spread a word of halves over a vector takes the multiply-add units' time.
  return cheapest_plain_cover(left_over, rows, vectors, depth, row_stride, terms == Terms::Halves ? 0.5 : 0).tile;
}

std::optional<TileShape> choose_paired_tile(const Isa& isa, int64_t rows, int64_t vectors, int64_t depth) {
  constexpr int64_t kMaxDepth = 16384;  // each thread keeps a scaled copy of a block of rows
  if (!isa.has_spare_adders || depth > kMaxDepth) return std::nullopt;
  const Cover paired = cheapest_cover(
      rows, vectors, [&](int64_t r, int64_t v) { return r * v + 3 * v + 4 <= isa.registers && v <= 3; },
      [&](double r, double v) { return paired_cycles(r, v, is_near(isa, v, depth)); });
  const double saved =
      (cheapest_plain_cover(isa, rows, vectors, depth, depth).cycles - paired.cycles) * static_cast<double>(depth);
  const int64_t scaling = rows * (depth / 3 + 3 * vectors + 30);
  // They take more instructions, so a small gain turns into a loss when the core's other thread is busy.
  return saved > 1.3 * static_cast<double>(scaling) ? std::optional(paired.tile) : std::nullopt;
}

std::string print_register_tile(const Context& context, const RegisterTile& tile) {
  std::vector<DepthLoop> loops = tile.depth;
  MODELC_ASSERT(loops.size() <= 3);
  loops.insert(loops.begin(), 3 - loops.size(), DepthLoop{});
  if (tile.chunk > 0) {
    return context.functions.intern("multiply", std::string(kTileParameters), print_matrix_tile(tile, loops));
  }
  const auto [rows, vectors] = tile.shape;
  constexpr std::array kLoads{"load", "widen", "*kept++ = widen"};
  constexpr std::array kAccumulate{"accumulate", "accumulate_shorts", "accumulate_bytes", "accumulate_halves"};
  const bool is_narrow = vectors == 1 && tile.terms == Terms::Float;
  const std::string step = fill(is_narrow ? kNarrowStep : (rows >= vectors ? kTallStep : kWideStep),
                                {{"accumulate", kAccumulate.at(static_cast<size_t>(tile.terms))},
                                 {"broadcast", tile.terms == Terms::Halves ? "broadcast_halves" : "broadcast"},
                                 {"rows", rows},
                                 {"vectors", vectors},
                                 {"load", kLoads.at(static_cast<size_t>(tile.format))},
                                 {"row_stride", rows == 1 ? 0 : tile.row_stride},
                                 {"inner_stride", loops[2].left_stride}});
  constexpr int64_t kLeadBytes = 768;
  const int64_t step_bytes = vectors * context.isa.lanes * (tile.format == PanelFormat::Float ? 4 : 2);
  const bool streams = tile.streams && tile.depth.size() == 1 && loops[2].count % 4 == 0;
  std::string_view text = streams ? kStreamingTile : kTile;
  if (tile.is_paired) text = paired_tile_template();
  if (tile.terms == Terms::Halves) text = kTileOfHalves;
  const std::string body = fill(text, {{"row_stride", tile.row_stride},
                                       {"half_run", kHalfRun},
                                       {"has_many_runs", loops[0].count * loops[1].count * loops[2].count > kHalfRun},
                                       {"load", kLoads.at(static_cast<size_t>(tile.format))},
                                       {"element", tile.format == PanelFormat::Float ? "f32" : "f16"},
                                       {"rows", rows},
                                       {"vectors", vectors},
                                       {"outer_count", loops[0].count},
                                       {"outer_stride", loops[0].left_stride},
                                       {"middle_count", loops[1].count},
                                       {"middle_stride", loops[1].left_stride},
                                       {"inner_count", loops[2].count},
                                       {"inner_stride", loops[2].left_stride},
                                       {"unroll", unroll_of(loops[2].count)},
                                       {"quarter", loops[2].count / 4},
                                       {"lead", std::min(loops[2].count / 4, ceil_div(kLeadBytes, step_bytes))},
                                       {"prefetch_bytes", tile.prefetch_bytes},
                                       {"start", tile.continues ? "sums[i]" : "splat(0)"},
                                       {"step", step}});
  const std::string prefix(tile.is_inline ? kInlinePrefix : "multiply");
  return context.functions.intern(prefix, std::string(kTileParameters), body);
}

}  // namespace modelc::codegen::cpu
