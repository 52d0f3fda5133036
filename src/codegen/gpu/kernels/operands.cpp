#include "codegen/gpu/kernels/operands.h"

#include "base/error.h"
#include "codegen/gpu/early_addresses.h"
#include "codegen/gpu/vector_expression.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

constexpr std::string_view kTilePasses = R"(
UNROLL for (idx pass = 0; pass < $passes; ++pass) {
  $read
  if ($in_tile) $put
}
)";

constexpr std::string_view kPrepareCopies = R"(
UNROLL for (idx pass = 0; pass < $passes; ++pass) prepare_copy<$bytes>($to, $from, $wanted);
)";

// The address of a vector that is stored just as it is wanted.
std::optional<std::string> stored_vector(const Context& context, const Operand& operand, const Coordinates& at,
                                         DType dtype, int64_t width, bool is_held = false) {
  const std::optional<Address> address = address_of({context.signature, *operand.kernel}, operand.value, at);
  if (!address) return std::nullopt;
  const Pointer source = context.signature.pointer_to(address->value);
  if (source.dtype != dtype || !is_whole_vector(context.signature, source, address->position, width))
    return std::nullopt;
  if (is_held) prepare_address(context, source, address->position);
  return fmt::format("{} + ({})", source.name, address->position.substitute(kElement, 0).text());
}

// Whether memory runs from line to line, and not along a line.
bool is_transposed(const Context& context, const Operand& operand) {
  Bounds unused;
  const std::optional<Address> address = address_of(
      {context.signature, *operand.kernel}, operand.value,
      operand.locate(Index::variable("line", operand.lines), Index::variable("term", operand.terms), unused));
  return address && address->position.stride_of("line") == 1 && address->position.stride_of("term") != 1;
}

// With so few channels that a tap is less than a sector, the next pixel is as near as the next tap. A thread then
// loads for one pixel, and works out its place only once.
bool keeps_to_pixel(const Operand& operand, const SharedTile& tile) {
  constexpr int64_t kSectorBytes = 32;
  return operand.has_bounded_lines && operand.run * size_of(tile.dtype) < kSectorBytes && kThreads % tile.lines == 0;
}

}  // namespace

Operand left_operand(const KernelScope& scope, const Index& batch) {
  const Product product = scope.product();
  const ir::Node& node = scope.anchor();
  const Shape& shape = scope.operand_shape(0);
  const auto in_matrix = [product, batch, &node, &shape](const Index& row, const Index& term, Bounds& /*bounds*/) {
    Coordinates at = in_operand(unflatten(product.position<Index>(batch, row, 0), node.type.shape), shape);
    at.back() = term;
    return at;
  };
  if (!product.is_conv) return {&scope.kernel, node.inputs[0], product.rows, product.depth, product.depth, in_matrix};

  const auto in_image = [scope, product, batch, &node, &shape](const Index& row, const Index& term, Bounds& bounds) {
    const Window down = scope.window_down();
    const Window across = scope.window_across();
    const Index first = term.substitute(kElement, 0);
    const Coordinates tap = unflatten(first, {down.taps, across.taps, product.tap_depth()});
    const Coordinates pixel = unflatten(row, {node.type.shape.begin(), node.type.shape.end() - 1});
    return Coordinates{pixel[0], bounds.clamp(down.source(pixel[1], tap[0]), shape[1]),
                       bounds.clamp(across.source(pixel[2], tap[1]), shape[2]),
                       batch * product.tap_depth() + tap[2] + (term - first)};
  };
  return {&scope.kernel, node.inputs[0], product.rows, product.depth, product.tap_depth(), in_image, true};
}

Operand right_operand(const KernelScope& scope, const Index& batch) {
  const Product product = scope.product();
  const ir::Node& node = scope.anchor();
  const Shape& shape = scope.operand_shape(1);
  const auto locate = [product, batch, &node, &shape](const Index& column, const Index& term, Bounds& /*bounds*/) {
    if (product.is_conv) return unflatten(product.position(batch, term, column), shape);
    Coordinates at = in_operand(unflatten(product.position<Index>(batch, 0, 0), node.type.shape), shape);
    at[at.size() - 2] = term;
    at.back() = column;
    return at;
  };
  return {&scope.kernel, node.inputs[1], product.columns, product.depth, product.depth, locate};
}

Operand transposed(const Operand& operand) {
  const auto swapped = [locate = operand.locate](const Index& first, const Index& second, Bounds& bounds) {
    return locate(second, first, bounds);
  };
  return {operand.kernel, operand.value, operand.terms, operand.lines, operand.lines, swapped};
}

std::string offset_in(const SharedTile& tile, const Index& line, const Index& term) {
  constexpr int64_t kStep = WaveGroups::kTerms;
  if (!tile.is_swizzled) return "(" + (line * tile.pitch() + term).text() + ")";
  return "swizzled(" + ((term / kStep * tile.lines + line) * kStep + term % kStep).text() + ")";
}

TileLoad print_tile_load(const Context& context, const Operand& operand, const SharedTile& tile,
                         const std::string& destination, const Index& first_line, const Index& first_term) {
  const bool across_lines = tile.lines % 8 == 0 && !operand.has_bounded_lines && is_transposed(context, operand);
  const int64_t line_width = across_lines ? widest_vector(operand.lines) : 1;
  const int64_t term_width = across_lines ? 1 : widest_vector(operand.run, 16 / size_of(tile.dtype));
  const int64_t width = line_width * term_width;
  const Shape vectors{tile.lines / line_width, tile.terms / term_width};
  const int64_t passes = ceil_div(element_count(vectors), kThreads);

  Bounds in_tile;
  Bounds is_term;
  const Index item = in_tile.clamp(Index::variable("pass", passes) * kThreads + thread_index(), element_count(vectors));
  const Coordinates place =
      keeps_to_pixel(operand, tile) ? Coordinates{item % vectors[0], item / vectors[0]} : unflatten(item, vectors);
  const Index unbounded_line = first_line / line_width + place[0];
  const Index line = unbounded_line.clamped(operand.lines / line_width) * line_width + element_index(line_width);
  const Index term = is_term.clamp(first_term / term_width + place[1], operand.terms / term_width) * term_width +
                     element_index(term_width);
  const Coordinates at = operand.locate(line, term, is_term);
  const std::string to =
      destination + " + " + offset_in(tile, place[0] * line_width + element_index(line_width), place[1] * term_width);
  const auto passes_of = [&](const std::string& read, const std::string& put) {
    return fill(kTilePasses, {{"passes", passes}, {"read", read}, {"in_tile", in_tile.condition()}, {"put", put}});
  };

  const int64_t bytes = term_width * size_of(tile.dtype);
  if (const auto from =
          bytes >= 4 && !across_lines ? stored_vector(context, operand, at, tile.dtype, width) : std::nullopt) {
    // Copies of the last line from every block would queue at one place in the cache.
    if (!context.machine.copies_through_registers) is_term.clamp(unbounded_line, operand.lines);
    return {passes_of("", fmt::format("start_copy<{}>({}, {}, {});", bytes, to, *from, is_term.condition())),
            TileCopy{passes, bytes, to, *from, is_term.condition()}};
  }
  VecPrinter printer(context, *operand.kernel, width);
  const std::string vector =
      fmt::format("zero_unless({}, {})", is_term.condition(), printer.element(operand.value, at));
  return {passes_of(printer.statements(), across_lines
                                              ? fmt::format("EACH({}) store({}, splat<1>({}[el]));", width, to, vector)
                                              : fmt::format("store({}, {});", to, vector))};
}

std::string print_preparation(const Context& context, const TileLoad& load) {
  if (!context.early.has_wait || !load.copy || load.copy->passes > kMostPreparedCopies) return "";
  const TileCopy& copy = *load.copy;
  return fill(
      kPrepareCopies,
      {{"passes", copy.passes}, {"bytes", copy.bytes}, {"to", copy.to}, {"from", copy.from}, {"wanted", copy.wanted}});
}

HeldVector print_held_vector(const Context& context, const Operand& operand, const Index& line,
                             const Index& first_term) {
  constexpr int64_t kWidth = 8;
  Bounds is_term;
  const Index term = is_term.clamp(first_term / kWidth, operand.terms / kWidth) * kWidth + element_index(kWidth);
  const Coordinates at = operand.locate(line.clamped(operand.lines), term, is_term);
  if (const auto from = stored_vector(context, operand, at, DType::F16, kWidth, true)) {
    return {"", fmt::format("{} ? fetch<16>({}) : raw<16>{{}}", is_term.condition(), *from)};
  }
  VecPrinter printer(context, *operand.kernel, kWidth);
  const std::string vector = printer.element(operand.value, at);
  return {printer.statements(), fmt::format("pack(zero_unless({}, {}))", is_term.condition(), vector)};
}

}  // namespace modelc::codegen::gpu
