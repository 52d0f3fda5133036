#include "codegen/gpu/kernels/product_finish.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "codegen/gpu/bounds.h"
#include "codegen/gpu/vector_expression.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

constexpr std::string_view kFinishPass = R"(
if ($condition) {
  vec<f32, $width> sums = add_partials<$width, $arrangement>(partials + ($offset));
  $normalize
  $epilogue
  $store
}
)";

// No load is moved ahead of a store, so of many passes several are computed before any is stored.
constexpr int64_t kMostSeparatePasses = 2;
constexpr int64_t kPassesTogether = 8;

constexpr int64_t kSumsBesideEarlyLoads = 32;  // with more, NVRTC spills

constexpr std::string_view kComputePass = R"(
vec<$type, $width> $result;
{
  vec<f32, $width> sums = add_partials<$width, $arrangement>(partials + ($offset));
  $normalize
  $epilogue
  $result = $vector;
}
)";

constexpr std::string_view kStorePass = R"(
if ($condition) {
  $store
}
)";

constexpr std::string_view kNormalize = R"(
$loads
sums = normalize<$length>(sums, add_partials<2, $arrangement>(partials + ($offset)), $epsilon, $gain[0], $totals, $offsets);
)";

// Given the results, their position in the anchor, and the line and the column of the first in the block's tile.
using PrintStore = std::function<std::string(const std::string& vector, const Index& position, const Index& line,
                                             const Index& column)>;

std::string print_finish(const Context& context, const ProductTiling& tiling, const TilePlace& place,
                         const std::optional<FoldedNorm>& norm, const PrintStore& print_store) {
  const Product& product = tiling.product;
  const int64_t width = tiling.finishing_width();
  const Shape vectors{tiling.left.lines / tiling.splits, tiling.columns / width};
  const std::string arrangement =
      fmt::format("{}, {}, {}", tiling.slices, tiling.left.lines * tiling.partial_pitch(), tiling.splits);
  const Pointer norm_sums = norm ? packed_norm_sums(context, *norm) : Pointer{};
  const KernelScope scope = context.last();
  const int64_t passes = ceil_div(element_count(vectors), kThreads);
  // Where each pass has other columns, their constants would fill all the registers that early loads may have.
  if (tiling.uses_wave_groups && kThreads % vectors[1] != 0) {
    context.early.registers += std::max<int64_t>(0, tiling.sums_in_thread() - kSumsBesideEarlyLoads);
  }
  std::string text;
  std::string stores;
  for (int64_t pass = 0; pass < passes; ++pass) {
    Bounds bounds;
    const Coordinates item = unflatten(bounds.clamp(thread_index() + pass * kThreads, element_count(vectors)), vectors);
    const Index line = place.split * vectors[0] + item[0];
    const Index row = bounds.clamp(place.first_row + line, product.rows);
    const Index column =
        bounds.clamp(place.first_column / width + item[1], product.columns / width) * width + element_index(width);

    std::string normalize;
    if (norm) {
      VecPrinter loader(context, context.group.back(), width);
      const std::string totals = loader.load_weights(norm_sums, column);
      const std::string offsets = loader.load_weights(norm_sums, column + product.columns);
      const std::string gain = loader.load_weights(norm_sums, 2 * product.columns);
      normalize = fill(kNormalize, {{"loads", loader.statements()},
                                    {"length", product.depth},
                                    {"arrangement", arrangement},
                                    {"offset", line * tiling.partial_pitch() + tiling.columns},
                                    {"epsilon", float_literal(norm->epsilon)},
                                    {"gain", gain},
                                    {"totals", totals},
                                    {"offsets", offsets}});
    }
    VecPrinter printer(context, context.group.back(), width, "sums");
    const Index position = product.position(place.batch, row, column);
    const std::string vector = printer.result(position);
    const bool is_separate = passes <= kMostSeparatePasses;
    const std::string result = is_separate ? vector : context.signature.fresh_name("result");
    const std::string store = print_store(result, position, line, item[1] * width);
    const auto print = [&](std::string_view form) {
      return fill(form, {{"condition", bounds.condition()},
                         {"type", type_name(scope.root().type.dtype)},
                         {"width", width},
                         {"arrangement", arrangement},
                         {"offset", line * tiling.partial_pitch() + item[1] * width},
                         {"normalize", normalize},
                         {"epilogue", printer.statements()},
                         {"result", result},
                         {"vector", vector},
                         {"store", store}});
    };
    text += print(is_separate ? kFinishPass : kComputePass);
    if (!is_separate) stores += print(kStorePass);
    if ((pass + 1) % kPassesTogether == 0 || pass + 1 == passes) text += std::exchange(stores, "");
  }
  return text;
}

}  // namespace

std::string print_product_finish(const Context& context, const ProductTiling& tiling, const TilePlace& place,
                                 const std::optional<FoldedNorm>& norm) {
  const auto print_store = [&](const std::string& vector, const Index& position, const Index&, const Index&) {
    return VecPrinter(context, context.group.back(), tiling.finishing_width()).store(position, vector);
  };
  return print_finish(context, tiling, place, norm, print_store);
}

std::string print_finish_in_tile(const Context& context, const ProductTiling& tiling, const TilePlace& place,
                                 const std::string& to, const SharedTile& tile) {
  const auto print_store = [&](const std::string& vector, const Index&, const Index& line, const Index& column) {
    return fmt::format("store({} + {}, {});\n", to, offset_in(tile, line, column), vector);
  };
  return print_finish(context, tiling, place, std::nullopt, print_store);
}

}  // namespace modelc::codegen::gpu
