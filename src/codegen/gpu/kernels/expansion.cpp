#include "codegen/gpu/kernels/expansion.h"

#include <array>

#include "base/error.h"
#include "codegen/gpu/kernels/depthwise.h"
#include "codegen/gpu/kernels/product_weights.h"
#include "codegen/gpu/vector_expression.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

constexpr std::string_view kExpand = R"(
f32* const expanded = (f32*)(shared + $sums_offset);
$load_pixels
end_copy_group();
$wait_for_weights
wait_for_copies<0>();
for (idx pixel = thread / $wave_size * 16; pixel < $pixels; pixel += $waves * 16) {
  HalfTile<16, $channels> tile;
  UNROLL for (idx term = 0; term < $terms; term += 16) tile.step<$pitch, $pitch>(pixels + pixel * $pitch + term, weights + term);
  tile.write<$sums_pitch>(expanded + pixel * $sums_pitch);
}
__syncthreads();
)";

// The product's left operand, with a line for each pixel of the patch.
Operand pixels_of_patch(const Context& context, const Patch& patch, const Coordinates& origin) {
  const Shape& image = context.last().operand_shape(0);
  Operand operand = left_operand(context.scope(0), 0);
  operand.lines = patch.height * patch.width;
  operand.has_bounded_lines = true;
  operand.locate = [&, in_rows = operand.locate](const Index& pixel, const Index& term, Bounds& bounds) {
    const Index y = bounds.clamp(origin[1] + pixel / patch.width, image[1]);
    const Index x = bounds.clamp(origin[2] + pixel % patch.width, image[2]);
    return in_rows((origin[0] * image[1] + y) * image[2] + x, term, bounds);
  };
  return operand;
}

}  // namespace

BlockCode print_blocks(const Context& context, const ExpansionPattern& /*pattern*/, const ExpansionTiling& tiling) {
  const Group multiplying{context.group.front()};
  const Group convolving{context.group.back()};
  const ProductTiling& product = tiling.product;
  const Patch& patch = tiling.depthwise.patches.front();
  const Coordinates origin = patch_origins(context.of(convolving), tiling.depthwise).front();

  const auto read_expanded = [&](int64_t width, const Coordinates& in_patch, const Coordinates& in_image) {
    const Index offset = (in_patch[0] * patch.width + in_patch[1]) * product.partial_pitch() + in_patch[2];
    const KernelScope scope = context.scope(0);
    VecPrinter printer(context, scope.kernel, width, "sums");
    const Index position = flatten(in_image, context.last().operand_shape(0));
    const std::string vector = printer.result(position);
    return ImageVector{
        fmt::format("const auto sums = load<{}>(expanded + ({}));\n{}", width, offset.text(), printer.statements()),
        vector};
  };
  const WholeWeights weights = print_whole_weights(
      context, std::array{WeightsTile{&multiplying.front(), &product, origin[3] / patch.channels, "weights"}});
  const TileLoad pixels =
      print_tile_load(context, pixels_of_patch(context, patch, origin), product.left, "pixels", 0, 0);
  const BlockCode rest = print_depthwise(context.of(convolving), tiling.depthwise, read_expanded);
  return {fill(kExpand, {{"sums_offset", tiling.sums_offset()},
                         {"load_pixels", pixels.text},
                         {"wait_for_weights", weights.wait},
                         {"wave_size", context.machine.wave_size},
                         {"waves", context.machine.waves()},
                         {"pixels", product.rows},
                         {"channels", product.columns},
                         {"terms", product.left.terms},
                         {"pitch", product.left.pitch()},
                         {"sums_pitch", product.partial_pitch()}}) +
              rest.body,
          fmt::format("f16 *const pixels = (f16*)shared, *const weights = (f16*)(shared + {});\n",
                      tiling.weights_offset()) +
              weights.start + rest.start + print_preparation(context, pixels)};
}

}  // namespace modelc::codegen::gpu
