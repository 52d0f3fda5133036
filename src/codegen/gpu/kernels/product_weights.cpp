#include "codegen/gpu/kernels/product_weights.h"

#include <cmath>

#include "base/error.h"
#include "base/half.h"
#include "codegen/print/text.h"
#include "graph/constants.h"

namespace modelc::codegen::gpu {
namespace {

constexpr std::string_view kCopyWeights = R"(
UNROLL for (idx pass = 0; pass < $passes; ++pass) {
  if ($in_tile) start_copy<16>(to + $to, $weights + ($from), true);
}
)";

constexpr std::string_view kLoadTo = R"(
{
  f16* const to = $pointer;
  $load
}
)";

std::vector<float> per_term(const ir::Graph& graph, const std::optional<ir::Value>& constant, int64_t terms,
                            float otherwise) {
  if (!constant) return std::vector<float>(terms, otherwise);  // NOLINT(modernize-return-braced-init-list)
  const Tensor values = float_constant(graph, *constant, DType::F32);
  return {values.data<float>(), values.data<float>() + terms};
}

float norm_gain(const ir::Graph& graph, const FoldedNorm& norm) {
  float gain = 0;
  for (const float scale : per_term(graph, norm.scale, graph[norm.input].type.shape.back(), 1))
    gain = std::max(gain, std::abs(scale));
  return gain > 0 ? gain : 1;
}

std::vector<float> relative_scales(const ir::Graph& graph, const FoldedNorm& norm, int64_t terms) {
  std::vector<float> scales = per_term(graph, norm.scale, terms, 1);
  const float gain = norm_gain(graph, norm);
  for (float& scale : scales) scale /= gain;
  return scales;
}

uint16_t scaled_half(uint16_t weight, float scale) { return float_to_half(half_to_float(weight) * scale); }

std::string norm_identity(const std::optional<FoldedNorm>& norm) {
  return norm ? fmt::format("norm {} {}", norm->scale.value_or(-1), norm->shift.value_or(-1)) : "";
}

// A chunk's elements in the weights. For bulk copies they lie as in shared memory.
struct ChunkLayout {
  SharedTile tile;
  bool is_as_in_tile = false;

  int64_t elements() const { return is_as_in_tile ? tile.elements() : tile.lines * tile.terms; }
  int64_t offset(int64_t column, int64_t term) const {
    return is_as_in_tile ? tile.offset(column, term) : column * tile.terms + term;
  }
};

// `convert` is given each weight and its term.
template <typename T, typename Convert>
void pack_chunks(const Tensor& weights, const ProductTiling& tiling, const ChunkLayout& layout, T* out,
                 const Convert& convert) {
  const Product& product = tiling.product;
  const int64_t matrices = weights.elements() / (product.depth * product.columns);
  const int64_t term_stride = product.is_conv ? matrices * product.columns : product.columns;
  const int64_t terms = tiling.right.terms;
  std::vector<int64_t> lines(tiling.columns);
  for (int64_t column = 0; column < tiling.columns; ++column) lines[column] = tiling.line_of_column(column);
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    const T* const source = weights.data<T>() + matrix * product.columns * (product.is_conv ? 1 : product.depth);
    for (int64_t first_column = 0; first_column < product.columns; first_column += tiling.columns) {
      const int64_t columns = std::min(tiling.columns, product.columns - first_column);
      for (int64_t term = 0; term < product.depth; ++term) {
        T* const to = out + term / terms * layout.elements();
        const T* const from = source + term * term_stride + first_column;
        for (int64_t column = 0; column < columns; ++column)
          to[layout.offset(lines[column], term % terms)] = convert(from[column], term);
      }
      out += tiling.splits * tiling.chunks * layout.elements();
    }
  }
}

Pointer packed_weights(const Context& context, const ProductTiling& tiling, const std::optional<FoldedNorm>& norm) {
  const ir::Value value = context.last().anchor().inputs[1];
  const Product& product = tiling.product;
  const int64_t matrices = context.graph()[value].type.elements() / (product.depth * product.columns);
  const int64_t depth = tiling.splits * tiling.chunks * tiling.right.terms;
  const ChunkLayout chunk{tiling.right, context.machine.overlaps_launches};
  const auto pack = [graph = context.signature.fusion().graph, value, tiling, chunk, norm](std::span<std::byte> out) {
    const Tensor weights = float_constant(*graph, value, tiling.right.dtype);
    const auto unchanged = [](auto weight, int64_t /*term*/) { return weight; };
    auto* const halves = reinterpret_cast<uint16_t*>(out.data());
    if (tiling.right.dtype == DType::F32)
      return pack_chunks(weights, tiling, chunk, reinterpret_cast<float*>(out.data()), unchanged);
    if (!norm) return pack_chunks(weights, tiling, chunk, halves, unchanged);
    const std::vector<float> scales = relative_scales(*graph, *norm, tiling.product.depth);
    pack_chunks(weights, tiling, chunk, halves,
                [&](uint16_t weight, int64_t term) { return scaled_half(weight, scales[term]); });
  };
  const std::string layout =
      fmt::format("chunks {} {} {} {} {} {} {} {}", matrices, product.is_conv, tiling.columns, tiling.right.pitch(),
                  tiling.right.terms, depth, tiling.column_run(), norm_identity(norm));
  return context.signature.packed(value, layout, tiling.right.dtype,
                                  matrices * tiling.grid()[1] * tiling.splits * tiling.chunks * chunk.elements(), pack);
}

}  // namespace

PackedWeights::PackedWeights(const Context& context, const ProductTiling& tiling, const std::optional<FoldedNorm>& norm)
    : scope_(context.last()),
      tiling_(tiling),
      is_as_in_tile_(context.machine.overlaps_launches),
      pointer_(packed_weights(context, tiling, norm)) {}

Index PackedWeights::first_chunk(const Index& batch, const Index& tile_of_columns, const Index& split) const {
  const Product& product = tiling_.product;
  Bounds unused;
  const Index matrix = product.is_conv
                           ? batch
                           : flatten(right_operand(scope_, batch).locate(0, 0, unused), scope_.operand_shape(1)) /
                                 (product.depth * product.columns);
  return ((matrix * tiling_.grid()[1] + tile_of_columns) * tiling_.splits + split) * tiling_.chunks;
}

std::string PackedWeights::address_of(const Index& chunk) const {
  MODELC_ASSERT(is_as_in_tile_);
  return fmt::format("{} + ({})", pointer_.name, (chunk * tiling_.right.elements()).text());
}

TileLoad PackedWeights::print_load(const Index& chunk) const {
  const ChunkLayout layout{tiling_.right, is_as_in_tile_};
  const int64_t elements = layout.elements();
  const Index first = chunk * elements;
  const int64_t width = 16 / size_of(pointer_.dtype);
  const int64_t passes = ceil_div(elements / width, kThreads);
  const auto offset_of = [&](const Index& vector) {
    if (layout.is_as_in_tile) return "(" + (vector * width).text() + ")";
    const Coordinates at = unflatten(vector, {tiling_.columns, tiling_.right.terms / width});
    return offset_in(tiling_.right, at[0], at[1] * width);
  };
  const Index item = Index::variable("pass", passes) * kThreads + thread_index();
  Bounds in_tile;
  const Index inside = in_tile.clamp(item, elements / width);
  return {fill(kCopyWeights, {{"passes", passes},
                              {"in_tile", in_tile.condition()},
                              {"to", offset_of(item)},
                              {"weights", pointer_.name},
                              {"from", first + item * width}}),
          TileCopy{passes, 16, "to + " + offset_of(inside),
                   fmt::format("{} + ({})", pointer_.name, (first + inside * width).text()), "true"}};
}

std::string PackedWeights::print_chunk_copy(const Index& chunk) const {
  return fmt::format("start_chunk_copy<{}>(chunk, to, {}, {});\n", tiling_.preloaded(), address_of(chunk),
                     tiling_.right.bytes());
}

std::string PackedWeights::print_bulk_load(const Index& first_chunk, const std::string& to) const {
  return fmt::format("start_bulk_copy({}, {}, {});\n", to, address_of(first_chunk),
                     tiling_.preloaded() * tiling_.right.bytes());
}

WholeWeights print_whole_weights(const Context& context, std::span<const WeightsTile> tiles) {
  const bool is_bulk = context.machine.overlaps_launches;
  WholeWeights text = is_bulk ? WholeWeights{"begin_bulk_copies();\n", "wait_for_bulk_copies();"} : WholeWeights{};
  for (const WeightsTile& tile : tiles) {
    const PackedWeights weights(context.of({*tile.kernel}), *tile.tiling);
    text.start += is_bulk ? weights.print_bulk_load(tile.number, tile.pointer)
                          : fill(kLoadTo, {{"pointer", tile.pointer}, {"load", weights.print_load(tile.number).text}});
  }
  return text;
}

Pointer packed_norm_sums(const Context& context, const FoldedNorm& norm) {
  const ir::Value value = context.last().anchor().inputs[1];
  const Product product = context.last().product();
  const auto pack = [graph = context.signature.fusion().graph, value, product, norm](std::span<std::byte> out) {
    const Tensor weights = float_constant(*graph, value, DType::F16);
    const std::vector<float> scales = relative_scales(*graph, norm, product.depth);
    const std::vector<float> shifts = per_term(*graph, norm.shift, product.depth, 0);
    std::vector<double> sums(2 * product.columns);
    const uint16_t* weight = weights.data<uint16_t>();
    for (int64_t term = 0; term < product.depth; ++term) {
      for (int64_t column = 0; column < product.columns; ++column, ++weight) {
        sums[column] += half_to_float(scaled_half(*weight, scales[term]));
        sums[product.columns + column] += half_to_float(*weight) * shifts[term];
      }
    }
    sums.push_back(norm_gain(*graph, norm));
    std::ranges::transform(sums, reinterpret_cast<float*>(out.data()),
                           [](double sum) { return static_cast<float>(sum); });
  };
  return context.signature.packed(value, "sums " + norm_identity(norm), DType::F32, 2 * product.columns + 1, pack);
}

}  // namespace modelc::codegen::gpu
