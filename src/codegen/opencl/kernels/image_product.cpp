#include "codegen/opencl/kernels/image_product.h"

#include <numeric>

#include "base/error.h"
#include "codegen/opencl/kernels/adreno_costs.h"
#include "codegen/opencl/kernels/operands.h"
#include "codegen/opencl/kernels/wide_slices.h"
#include "codegen/opencl/select_kernel.h"
#include "codegen/print/expression.h"
#include "codegen/print/text.h"
#include "graph/constants.h"

namespace modelc::codegen::opencl {
namespace {

// The tile's rows lie at even distances from the first, which is found before the loop. The compiler cannot be trusted
// to take that work out of it, and there each instruction takes the place of a multiply-add.
constexpr std::string_view kWalk = R"(
int2 left = texel_at($left_x, $left_y);
i32 right[$lines];
UNROLL for (idx line = 0; line < $lines; ++line) right[line] = column_tile * $lines + line;
$legs
)";

constexpr std::string_view kEachLeg = R"(
ROLLED for (idx leg = 0; leg < $legs; ++leg) {
  $body
}
)";

constexpr std::string_view kRunOfHalves = R"(
h4 run_sums[$sums];
UNROLL for (idx part = 0; part < $sums; ++part) run_sums[part] = 0;
$body
UNROLL for (idx part = 0; part < $sums; ++part) sums[part] $adds to_float4(run_sums[part]);
)";

// A sum that overflowed a half becomes NaN, which no epilogue can turn into a number.
constexpr std::string_view kShowOverflow = "total += total * 0.0f;\n";

// A step takes four of the depth. All its texels are asked for at once, so that it waits for them only once.
constexpr std::string_view kWalkSteps = R"(
const i32 end = (leg + 1) * $length;
i32 k = leg * $length + slice;
ROLLED do {
  $type a[$rows], b[4 * $vectors];
  UNROLL for (idx line = 0; line < 4 * $vectors; ++line) b[line] = read_texel_$type($weights, (int2)(right[line], k));
  UNROLL for (i32 row = 0; row < $rows; ++row) a[row] = read_texel_$type($image, left + (int2)(k + row * $dx, row * $dy));
  UNROLL for (idx part = 0; part < $rows * $vectors; ++part) {
    const idx row = part / $vectors, line = part % $vectors * 4;
    $add_step
  }
  k += $slices;
} while (k < end);
)";

constexpr std::string_view kAddFloats = R"(
sums[part] = mad_float4(a[row].x, b[line], sums[part]);
sums[part] = mad_float4(a[row].y, b[line + 1], sums[part]);
sums[part] = mad_float4(a[row].z, b[line + 2], sums[part]);
sums[part] = mad_float4(a[row].w, b[line + 3], sums[part]);
)";

// The step's terms meet first. That is a fifth instruction, but the large sum is rounded once and not four times.
constexpr std::string_view kAddHalves = R"(
h4 four = mul_h4(a[row].x, b[line]);
four = mad_h4(a[row].y, b[line + 1], four);
four = mad_h4(a[row].z, b[line + 2], four);
four = mad_h4(a[row].w, b[line + 3], four);
run_sums[part] = add_h4(run_sums[part], four);
)";

constexpr std::string_view kNextStretch = R"(
const idx done = (leg + 1) / $legs_in_stretch;
if ((leg + 1) % $legs_in_stretch == 0) left += done % $across != 0 ? (int2)($right, 0) : (int2)($back, $down);
)";

// A product whose left operand lies in stretches of consecutive texels, which each give a step.
struct Walk : Product {
  Pointer image{};
  int64_t line = 1;  // rows that tiles are cut from: a line of a picture, or all of them
  Index x{};         // the first texel of the row `m` of the line `n`
  Index y{};
  int64_t stretch = 1;  // in texels
  int64_t across = 1;   // stretches in a line of a convolution's window
  int64_t down = 1;
  bool in_halves = false;

  int64_t vectors() const { return ceil_div(columns, 4); }
  int64_t row_tiles(const Tiling& tiling) const { return rows / line * ceil_div(line, tiling.rows); }
  bool is_one_run(int64_t slices) const { return in_halves && depth / slices <= kMostHalfTerms; }

  // The steps that a slice takes before it looks for the next stretch, or adds its halves to its floats.
  int64_t leg(int64_t slices) const {
    int64_t steps = in_halves ? std::min(stretch / slices, kMostHalfTerms / 4) : stretch / slices;
    while (stretch / slices % steps != 0) --steps;
    return steps;
  }

  int64_t half_terms(int64_t slices) const {
    return !in_halves ? 0 : is_one_run(slices) ? depth / slices : 4 * leg(slices);
  }

  // A term passes through those of its step, and then through one for each step of its run.
  int64_t half_additions(int64_t slices) const { return in_halves ? 4 + half_terms(slices) / 4 : 0; }
};

// Each says whether the rows of the left operand are stretches of an image, and fills in where.
bool find_rows(const KernelScope& scope, int64_t line, Walk& walk) {
  const Index row = Index::variable("n", walk.rows / line) * line + Index::variable("m", line);
  const Coordinates at = unflatten(row * walk.depth + Index::variable("k", walk.depth), scope.operand_shape(0));
  const std::optional<Address> address = address_of(scope, scope.anchor().inputs[0], at);
  if (!address || address->position.stride_of("k") != 1) return false;
  walk.image = scope.signature.pointer_to(address->value);
  const int64_t width = walk.image.image_width;
  const Index first = address->position.substitute("k", 0);
  if (width == 0 || (address->position / (4 * width)).depends_on("k") || (first % 4).as_constant() != 0) return false;
  walk.line = line;
  walk.x = first / 4 % width;
  walk.y = first / 4 / width;
  if (walk.x.stride_of("m") && walk.y.stride_of("m")) return true;
  const int64_t in_line = width / walk.stretch;
  return in_line > 1 && in_line < line && walk.rows % in_line == 0 && find_rows(scope, in_line, walk);
}

bool find_windows(const KernelScope& scope, Walk& walk) {
  const std::optional<Pointer> picture = picture_as_image(scope);
  if (!picture) return false;
  const Window across = scope.window_across();
  walk.image = *picture;
  walk.line = scope.anchor().type.shape[2];
  walk.x = across.source(Index::variable("m", walk.line)) * walk.stretch;
  walk.y = scope.window_down().source(Index::variable("n", walk.rows / walk.line));
  walk.down = scope.window_down().taps;
  (across.dilation == 1 ? walk.stretch : walk.across) *= across.taps;
  return true;
}

std::optional<Walk> find_walk(const KernelScope& scope, const Options& options) {
  if (!scope.kernel.anchor || !is_product(scope.anchor()) || scope.anchor().type.dtype != DType::F32) return {};
  Walk walk{scope.product()};
  const ImageSize most = options.limits.image;
  if (!options.images || !ir::is_constant(scope.graph(), scope.anchor().inputs[1]) || walk.batches != 1 ||
      walk.tap_depth() % 4 != 0 || 4 * walk.vectors() > most.width || walk.depth / 4 > most.height) {
    return {};
  }
  walk.stretch = walk.tap_depth() / 4;
  if (!(walk.is_conv ? find_windows(scope, walk) : find_rows(scope, walk.rows, walk))) return {};
  // With few rows the time goes to reading the weights, and with short runs to adding them up.
  constexpr int64_t kFewestRowsForHalves = 16;
  constexpr int64_t kFewestHalfTerms = 16;
  walk.in_halves = walk.rows >= kFewestRowsForHalves && may_sum_halves(scope, options, walk.image.dtype);
  walk.in_halves = walk.in_halves && walk.half_terms(1) >= kFewestHalfTerms;
  return walk;
}

class WalkPrinter {
 public:
  explicit WalkPrinter(const Context& context)
      : context_(context),
        tiling_(context.tiling),
        walk_(find_walk(context, context.options).value()),
        row_tiles_(walk_.row_tiles(tiling_)),
        column_tiles_(walk_.vectors() / tiling_.vectors),
        line_(Index::variable("row_tile", row_tiles_) / ceil_div(walk_.line, tiling_.rows)),
        tile_row_(Index::variable("row_tile", row_tiles_) % ceil_div(walk_.line, tiling_.rows) * tiling_.rows +
                  Index::variable("row", tiling_.rows)),
        is_ragged_(walk_.line % tiling_.rows != 0),
        row_(line_ * walk_.line + Index::variable("m", walk_.line)) {}

  Work print() const {
    const std::string find_row =
        fill(is_ragged_ ? "const idx m = min((idx)($row), (idx)$last);\n" : "const idx m = $row;\n",
             {{"row", tile_row_}, {"last", walk_.line - 1}});
    const auto first = [&](const Index& at) {
      return at.substitute("m", tile_row_.substitute("row", 0)).substitute("n", line_);
    };
    const std::string accumulate = fill(kWalk, {{"left_x", first(walk_.x)},
                                                {"left_y", first(walk_.y)},
                                                {"lines", 4 * tiling_.vectors},
                                                {"legs", print_legs()}});
    const Lanes columns{
        Index::variable("column_tile", column_tiles_) * tiling_.vectors + Index::variable("vector", tiling_.vectors),
        walk_.columns};
    const bool is_one_run = walk_.is_one_run(tiling_.slices);
    const bool has_rounds = meets_in_rounds(tiling_, is_one_run);
    ImageReadCounter& reads = context_.signature.image_reads();
    const Write4 write = reads.repeated(has_rounds ? 2 : 1, [&] {
      const auto position = [&](const Index& column) { return walk_.position<Index>(0, row_, column); };
      return split_write4(context_, columns, position, "total");
    });
    const std::string place =
        fmt::format("const idx row = part / {0}, vector = part % {0};\n{1}", tiling_.vectors, find_row);
    const std::string skip_row = is_ragged_ ? fmt::format("if ({} != m) continue;\n", tile_row_.text()) : "";
    const TileSums sums{.tiles = row_tiles_ * column_tiles_,
                        .sums = tiling_.rows * tiling_.vectors,
                        .locate = locate_product_tile(tiling_, 1, row_tiles_, column_tiles_),
                        .accumulate = accumulate,
                        .epilogue = place + std::string(walk_.in_halves ? kShowOverflow : "") + write.epilogue,
                        .finish = place + skip_row + write.store,
                        .arithmetic = {.half_additions = walk_.half_additions(tiling_.slices)}};
    return has_rounds ? print_wide_slices(context_, sums, is_one_run) : print_tile_sums(context_, sums);
  }

 private:
  // Rows past the end of a line are read like any others, and then dropped.
  std::string print_legs() const {
    const int64_t steps = walk_.leg(tiling_.slices);
    const int64_t legs_in_stretch = walk_.stretch / tiling_.slices / steps;
    ImageReadCounter& reads = context_.signature.image_reads();
    reads.count();  // the weights
    reads.count();  // the left operand
    const std::string leg = fill(kWalkSteps, {{"length", steps * tiling_.slices},
                                              {"type", walk_.in_halves ? "h4" : "float4"},
                                              {"add_step", std::string(walk_.in_halves ? kAddHalves : kAddFloats)},
                                              {"rows", tiling_.rows},
                                              {"vectors", tiling_.vectors},
                                              {"slices", tiling_.slices},
                                              {"dx", walk_.x.stride_of("m").value()},
                                              {"dy", walk_.y.stride_of("m").value()},
                                              {"image", walk_.image.name},
                                              {"weights", pack_blocks(context_, walk_).name}}) +
                            print_jump(legs_in_stretch);
    const auto each_leg = [&](const std::string& body) {
      return fill(kEachLeg, {{"legs", legs_in_stretch * walk_.across * walk_.down}, {"body", body}});
    };
    const auto run = [&](const std::string& body, const char* adds) {
      return fill(kRunOfHalves, {{"sums", tiling_.rows * tiling_.vectors}, {"body", body}, {"adds", adds}});
    };
    if (!walk_.in_halves) return each_leg(leg);
    return walk_.is_one_run(tiling_.slices) ? run(each_leg(leg), "=") : each_leg(run(leg, "+="));
  }

  // From the end of a stretch to the start of the next.
  std::string print_jump(int64_t legs_in_stretch) const {
    if (walk_.across * walk_.down == 1) return "";
    const int64_t spacing = context_.window_across().dilation * walk_.tap_depth() / 4;
    return fill(kNextStretch, {{"legs_in_stretch", legs_in_stretch},
                               {"across", walk_.across},
                               {"right", spacing - walk_.stretch},
                               {"back", -(walk_.across - 1) * spacing - walk_.stretch},
                               {"down", context_.window_down().dilation}});
  }

  const Context& context_;
  Tiling tiling_;
  Walk walk_;
  int64_t row_tiles_;
  int64_t column_tiles_;
  Index line_;
  Index tile_row_;  // in its line, whose end it may lie past
  bool is_ragged_;
  Index row_;
};

// The best few slicings of each tile, cheapest first.
std::vector<Tiling> rank_tilings(const Walk& walk, const Limits& limits) {
  std::vector<std::pair<double, Tiling>> ranked;
  for (const auto& [most_rows, most_vectors] :
       {std::pair{8, 2}, {8, 1}, {4, 2}, {4, 1}, {9, 2}, {9, 1}, {2, 2}, {2, 4}}) {
    Tiling tiling{.rows = ceil_div(walk.line, ceil_div(walk.line, most_rows)),
                  .vectors = std::gcd<int64_t>(most_vectors, walk.vectors())};
    if (tiling.rows > 8 && walk.line > tiling.rows) continue;
    std::vector<std::pair<double, Tiling>> slicings;
    for (; tiling.slices <= tiling.threads && walk.stretch % tiling.slices == 0; tiling.slices *= 2) {
      if (with_threads(tiling, tiling.threads, limits) != tiling) break;
      slicings.emplace_back(adreno_product_cost(walk.row_tiles(tiling) * walk.vectors() / tiling.vectors, walk.depth,
                                                tiling, walk.half_terms(tiling.slices) / 4),
                            tiling);
    }
    std::ranges::stable_sort(slicings, {}, &std::pair<double, Tiling>::first);
    ranked.insert(ranked.end(), slicings.begin(), slicings.begin() + std::min<ptrdiff_t>(std::ssize(slicings), 2));
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Tiling>::first);
  std::vector<Tiling> tilings;
  tilings.reserve(ranked.size() + 2);
  for (const auto& [cost, tiling] : ranked) tilings.push_back(tiling);
  for (const int64_t threads : {64, 256}) {
    tilings.push_back(tilings[0]);
    tilings.back().threads = threads;
  }
  return tilings;
}

}  // namespace

std::optional<Template> image_product_template(const KernelScope& scope, const Options& options) {
  const std::optional<Walk> walk = find_walk(scope, options);
  if (!walk) return std::nullopt;
  return Template{"image product", [](const Context& context) { return WalkPrinter(context).print(); },
                  rank_tilings(*walk, options.limits), walk->columns % 4 == 0};
}

}  // namespace modelc::codegen::opencl
