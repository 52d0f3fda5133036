#include "codegen/cpu/kernels/panels.h"

#include <cstring>

#include "base/error.h"
#include "codegen/cpu/vector_expression.h"
#include "codegen/text.h"
#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

constexpr std::string_view kPanels = R"(
vec* kept = (vec*)$kept;
const char* ahead = (const char*)($next_block);
for (idx panel = $first_panel; panel < least($first_panel + $panels, $panel_count); ++panel) {
  const idx first_column = panel * $tile_vectors * LANES, width = $width;
  $prepare_panel
  if ($prefetches_panel) ahead = (const char*)weights + $prefetch_distance;
  for (idx line = 0; line < lines; ++line) {
    for (idx top = 0; top < rows; top += $tile_rows, ahead += $prefetch_per_tile) {
      const idx height = $height;
      const f32* a = left + line * $line_stride + top * $row_stride;
      vec sums[$tile_rows * $tile_vectors];
      $multiply
      for (idx row = top; row < top + height; ++row) {
        $locate_row
        UNROLL for (idx v = 0; v < $tile_vectors; ++v) {
          if (v >= width) break;
          const idx column = first_column + v * LANES;
          const vec sum = sums[(row - top) * width + v];
          $write
        }
      }
    }
  }
}
)";

constexpr std::string_view kComputePanel = R"(
for (idx k = 0; k < $depth; ++k) {
  for (idx v = 0; v < width; ++v) {
    const idx column = first_column + v * LANES;
    $read
    kept[k * width + v] = b;
  }
}
const vec* weights = kept;
)";

int64_t depth_of(const BlockProduct& product) {
  int64_t depth = 1;
  for (const DepthLoop& loop : product.depth) depth *= loop.count;
  return depth;
}

int64_t tiles_in_block(const BlockProduct& product) {
  return product.max_lines * ceil_div(*product.row_counts.rbegin(), product.tile.rows);
}

// Where step `k` of the depth loops is in the right operand. `Number` is an integer or an Index.
template <typename Number>
Number right_offset(const std::vector<DepthLoop>& depth, Number k) {
  Number offset = 0;
  for (auto loop = depth.rbegin(); loop != depth.rend(); ++loop) {
    offset = offset + k % loop->count * loop->right_stride;
    k = k / loop->count;
  }
  return offset;
}

void pack_panels(const Tensor& right, const BlockProduct& product, int64_t lanes, std::byte* out) {
  const int64_t size = size_of(right.dtype());
  const int64_t panel_columns = product.tile.vectors * lanes;
  std::vector<int64_t> offsets(depth_of(product));
  for (size_t k = 0; k < offsets.size(); ++k) offsets[k] = right_offset(product.depth, static_cast<int64_t>(k));
  for (int64_t matrix = 0; matrix < product.matrices; ++matrix) {
    for (int64_t column = 0; column < product.columns; column += panel_columns) {
      const int64_t used = std::min(panel_columns, product.columns - column);
      for (const int64_t offset : offsets) {
        std::memcpy(out, right.bytes().data() + (matrix * product.matrix_stride + offset + column) * size, used * size);
        out += round_up(used, lanes) * size;
      }
    }
  }
}

bool weights_stay_in_cache(const Context& context, const BlockProduct& product) {
  return product.uses_of_weights >= 4 && element_count(context.operand_shape(1)) <= kCachedWeights;
}

// Halves save memory traffic, which weights that stay in the cache do not need.
DType weight_storage(const Context& context, const BlockProduct& product) {
  const ir::Value right = context.anchor().inputs[1];
  if (context.precision == Precision::Fp16) return fits_in_half(context.graph(), right) ? DType::F16 : DType::F32;
  return is_exact_in_half(context.graph(), right) && !weights_stay_in_cache(context, product) ? DType::F16 : DType::F32;
}

std::string point_to_packed_panel(const Context& context, const BlockProduct& product, DType storage) {
  const ir::Value right = context.anchor().inputs[1];
  const int64_t lanes = context.isa.lanes;
  const int64_t matrix_elements = depth_of(product) * round_up(product.columns, lanes);
  std::string layout = fmt::format("panels of {} in {}:", product.tile.vectors, product.matrices);
  for (const DepthLoop& loop : product.depth) layout += fmt::format(" {}*{}", loop.count, loop.right_stride);
  const Pointer packed = context.signature.packed(
      right, layout, storage, product.matrices * matrix_elements,
      [graph = context.signature.fusion().graph, right, storage, product, lanes](std::span<std::byte> out) {
        pack_panels(float_constant(*graph, right, storage), product, lanes, out.data());
      });
  return fmt::format("const void* weights = {} + ({}) + first_column * {};", packed.name,
                     (product.matrix * matrix_elements).text(), depth_of(product));
}

std::string compute_panel(const Context& context, const BlockProduct& product) {
  const LaneAxis column{"column", product.columns};
  const Index k = Index::variable("k", depth_of(product));
  const Index position = product.matrix * product.matrix_stride + right_offset(product.depth, k) + column.index();
  const Coordinates at = unflatten(position.recombined(), context.operand_shape(1));
  return fill(kComputePanel,
              {{"depth", depth_of(product)},
               {"read", print_vector_read(context, column, context.anchor().inputs[1], at, "b").statements}});
}

// The sizes of the tiles that cover each of `extents`.
std::set<int64_t> tile_sizes(const std::set<int64_t>& extents, int64_t tile) {
  std::set<int64_t> sizes;
  for (const int64_t extent : extents) {
    if (extent >= tile) sizes.insert(tile);
    if (extent % tile != 0) sizes.insert(extent % tile);
  }
  return sizes;
}

// Calls the register tile for this `height` and `width`. The first tile of a panel of halves widens it for the rest.
std::string call_tiles(const Context& context, const BlockProduct& product, RegisterTile tile, bool is_half) {
  const int64_t vectors = ceil_div(product.columns, context.isa.lanes);
  const bool keeps = is_half && tiles_in_block(product) > 1;
  std::set<int64_t> first_heights;
  for (const int64_t rows : product.row_counts) first_heights.insert(std::min(rows, product.tile.rows));
  std::string calls;
  const auto add_call = [&](std::string_view condition, PanelFormat format, std::string_view panel) {
    tile.format = format;
    calls += fmt::format("{}if ({}height == {} && width == {}) {}(a, {}, kept, ahead, sums);\n",
                         calls.empty() ? "" : "else ", condition, tile.shape.rows, tile.shape.vectors,
                         print_register_tile(context, tile), panel);
  };
  for (const int64_t width : tile_sizes({vectors}, product.tile.vectors)) {
    for (const int64_t height : tile_sizes(product.row_counts, product.tile.rows)) {
      tile.shape = {height, width};
      if (keeps && first_heights.contains(height)) add_call("line + top == 0 && ", PanelFormat::HalfKept, "weights");
      add_call("", is_half && !keeps ? PanelFormat::Half : PanelFormat::Float, keeps ? "kept" : "weights");
    }
  }
  return calls;
}

std::string size_expression(const std::set<int64_t>& sizes, int64_t tile, std::string_view left) {
  return sizes.size() == 1 ? std::to_string(*sizes.begin()) : fmt::format("least({}, {})", tile, left);
}

}  // namespace

int64_t panel_count(const Context& context, const BlockProduct& product) {
  return ceil_div(product.columns, product.tile.vectors * context.isa.lanes);
}

int64_t panels_per_task(const Context& context, const BlockProduct& product, int64_t blocks, bool copies_block) {
  constexpr int64_t kEnoughTasks = 32;
  constexpr int64_t kColumnsPerCopy = 128;
  const int64_t panels = panel_count(context, product);
  const int64_t rows = product.max_lines * *product.row_counts.rbegin();
  const int64_t panel_columns = product.tile.vectors * context.isa.lanes;
  const int64_t cycles = depth_of(product) * std::max(rows * product.tile.vectors / 2, panel_columns / 3);
  const int64_t least = std::max(items_per_task(panels, cycles), copies_block ? kColumnsPerCopy / panel_columns : 1);
  const int64_t groups = std::min(ceil_div(kEnoughTasks, blocks), ceil_div(panels, least));
  return ceil_div(panels, groups);
}

std::string print_panels(const Context& context, const BlockProduct& product, const Index& first_panel,
                         int64_t panels) {
  constexpr int64_t kStreamingDistance = 2048;
  const bool is_packed = ir::is_constant(context.graph(), context.anchor().inputs[1]);
  const DType storage = is_packed ? weight_storage(context, product) : DType::F32;
  const int64_t depth = depth_of(product);
  const int64_t tiles = tiles_in_block(product);
  const int64_t vectors = ceil_div(product.columns, context.isa.lanes);
  const int64_t panel_columns = product.tile.vectors * context.isa.lanes;

  // The tiles of one panel share the work of prefetching the next. A lone tile prefetches just ahead of itself.
  const int64_t step_bytes = panel_columns * size_of(storage);
  const bool prefetches_block = product.next_block_bytes > 0 && weights_stay_in_cache(context, product);
  const int64_t prefetch_bytes = prefetches_block ? ceil_div(product.next_block_bytes, panels * tiles * depth)
                                                  : ceil_div(is_packed ? step_bytes : 0, tiles);
  const RegisterTile tile{product.tile,       product.row_stride, product.depth,
                          PanelFormat::Float, prefetch_bytes,     is_packed && tiles == 1};
  const bool needs_scratch = !is_packed || (storage == DType::F16 && tiles > 1);
  const LaneAxis column{"column", product.columns};
  return fill(
      kPanels,
      {{"kept", context.scratch.allocate(needs_scratch ? depth * panel_columns : 0)},
       {"next_block", prefetches_block ? product.next_block : "0"},
       {"prefetches_panel", !prefetches_block},
       {"first_panel", first_panel},
       {"panels", panels},
       {"panel_count", panel_count(context, product)},
       {"tile_rows", product.tile.rows},
       {"tile_vectors", product.tile.vectors},
       {"width", size_expression(tile_sizes({vectors}, product.tile.vectors), product.tile.vectors,
                                 fmt::format("{} - panel * {}", vectors, product.tile.vectors))},
       {"height", size_expression(tile_sizes(product.row_counts, product.tile.rows), product.tile.rows, "rows - top")},
       {"prepare_panel",
        is_packed ? point_to_packed_panel(context, product, storage) : compute_panel(context, product)},
       {"prefetch_distance", tiles == 1 ? kStreamingDistance : depth * step_bytes},
       {"prefetch_per_tile", depth * prefetch_bytes},
       {"line_stride", product.line_stride},
       {"row_stride", product.row_stride},
       {"multiply", call_tiles(context, product, tile, storage == DType::F16)},
       {"locate_row", product.locate_row},
       {"write", print_vector_write(context, column, product.position + column.index(), "sum").statements}});
}

}  // namespace modelc::codegen::cpu
