#include "codegen/gpu/kernels/product_finish.h"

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
  $write
}
)";

constexpr std::string_view kNormalize = R"(
$loads
sums = normalize<$length>(sums, add_partials<2, $arrangement>(partials + ($offset)), $epsilon, $gain[0], $totals, $offsets);
)";

// Given the results' position in the anchor, and the line and the column of the first of them in the block's tile.
using PrintWrite =
    std::function<std::string(VecPrinter&, const Index& position, const Index& line, const Index& column)>;

std::string print_finish(const Context& context, const ProductTiling& tiling, const TilePlace& place,
                         const std::optional<FoldedNorm>& norm, const PrintWrite& print_write) {
  const Product& product = tiling.product;
  const int64_t width = tiling.finishing_width();
  const Shape vectors{tiling.left.lines / tiling.splits, tiling.columns / width};
  const std::string arrangement =
      fmt::format("{}, {}, {}", tiling.slices, tiling.left.lines * tiling.partial_pitch(), tiling.splits);
  const Pointer norm_sums = norm ? packed_norm_sums(context, *norm) : Pointer{};
  std::string text;
  for (int64_t first = 0; first < element_count(vectors); first += kThreads) {
    Bounds bounds;
    const Coordinates item = unflatten(bounds.clamp(thread_index() + first, element_count(vectors)), vectors);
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
    text += fill(kFinishPass,
                 {{"condition", bounds.condition()},
                  {"width", width},
                  {"arrangement", arrangement},
                  {"offset", line * tiling.partial_pitch() + item[1] * width},
                  {"normalize", normalize},
                  {"write", print_write(printer, product.position(place.batch, row, column), line, item[1] * width)}});
  }
  return text;
}

}  // namespace

std::string print_product_finish(const Context& context, const ProductTiling& tiling, const TilePlace& place,
                                 const std::optional<FoldedNorm>& norm) {
  return print_finish(
      context, tiling, place, norm,
      [](VecPrinter& printer, const Index& position, const Index&, const Index&) { return printer.write(position); });
}

std::string print_finish_in_tile(const Context& context, const ProductTiling& tiling, const TilePlace& place,
                                 const std::string& to, const SharedTile& tile) {
  const auto print_write = [&](VecPrinter& printer, const Index& position, const Index& line, const Index& column) {
    const KernelScope scope = context.last();
    const std::string vector = printer.element(scope.kernel.root, unflatten(position, scope.root().type.shape));
    return fmt::format("{}store({} + {}, {});\n", printer.statements(), to, offset_in(tile, line, column), vector);
  };
  return print_finish(context, tiling, place, std::nullopt, print_write);
}

}  // namespace modelc::codegen::gpu
