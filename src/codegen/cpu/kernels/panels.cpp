#include "codegen/cpu/kernels/panels.h"

#include <cstring>

#include "base/error.h"
#include "codegen/cpu/vector_expression.h"
#include "codegen/scalar_functions.h"
#include "codegen/text.h"
#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

// A long summed axis goes in slices, so that one slice of the block stays in the cache for all the task's panels.
// Each tile claims the memory of the next one's results, which another core may hold.
constexpr std::string_view kPanels = R"(
vec* kept = (vec*)$kept;
const char* ahead = (const char*)($next_block);
const idx first_panel = $first_panel, end_panel = least(first_panel + $panels, $panel_count);
for (idx slice = 0; slice < $slices; ++slice) {
  vec* sums = (vec*)$sums;
  for (idx panel = first_panel; panel < end_panel; ++panel) {
    const idx first_column = panel * $tile_vectors * LANES, width = $width;
    $prepare_panel
    for (idx line = 0; line < lines; ++line) {
      for (idx top = 0, height; top < rows; top += height, ahead += $prefetch_per_tile, sums += $sums_per_tile) {
        height = $height;
        const f32* a = left + line * $line_stride + top * $row_stride + slice * $slice_stride;
        if (slice == 0) UNROLL for (idx i = 0; i < $sums_per_tile; ++i) sums[i] = splat(0);
        for (idx row = top; row < top + height && slice == $slices - 1; ++row) {
          $locate_row
          UNROLL for (idx i = 0; i < $tile_vectors * LANES; i += 16) claim($row_of_next_tile + first_column + i);
        }
        $multiply
        if (slice < $slices - 1) continue;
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
}
)";

constexpr std::string_view kFindPanel = R"(
const $element* matrix = $packed + ($matrix);
const $element* weights = matrix + first_column * $depth + slice * $slice_depth * width * LANES;
if ($prefetches_panel) {
  const idx wraps = panel + 1 == end_panel && slice + 1 < $slices;
  const idx next_panel = wraps ? first_panel : panel + 1, next_slice = panel + 1 < end_panel ? slice : (slice + 1) % $slices;
  ahead = (const char*)(matrix + (next_panel * $depth + next_slice * $slice_depth) * $panel_columns);
  if ($is_lone_tile) ahead = (const char*)weights + 2048;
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

bool has_constant_weights(const Context& context) {
  return ir::is_constant(context.graph(), context.anchor().inputs[1]);
}

int64_t count_slices(const Context& context, const BlockProduct& product) {
  constexpr int64_t kLongestSlice = 1024;
  constexpr int64_t kShortestSlice = kLongestSlice / 2;
  const int64_t count = product.depth.empty() ? 1 : product.depth.front().count;
  if (!has_constant_weights(context) || tiles_in_block(product) == 1) return 1;
  for (int64_t slices = ceil_div(depth_of(product), kLongestSlice); slices * kShortestSlice <= depth_of(product);
       ++slices) {
    if (count % slices == 0) return slices;
  }
  return 1;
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
  return product.uses_of_weights >= 8 && element_count(context.operand_shape(1)) <= kCachedWeights;
}

// Halves save memory traffic, which weights that stay in the cache do not need.
DType weight_storage(const Context& context, const BlockProduct& product) {
  const ir::Value right = context.anchor().inputs[1];
  if (context.precision == Precision::Fp16) return fits_in_half(context.graph(), right) ? DType::F16 : DType::F32;
  return is_exact_in_half(context.graph(), right) && !weights_stay_in_cache(context, product) ? DType::F16 : DType::F32;
}

std::string find_packed_panel(const Context& context, const BlockProduct& product, DType storage, bool prefetches) {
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
  const int64_t slices = count_slices(context, product);
  return fill(kFindPanel, {{"element", type_name(storage)},
                           {"packed", packed.name},
                           {"matrix", product.matrix * matrix_elements},
                           {"depth", depth_of(product)},
                           {"slices", slices},
                           {"slice_depth", depth_of(product) / slices},
                           {"panel_columns", product.tile.vectors * lanes},
                           {"prefetches_panel", prefetches},
                           {"is_lone_tile", tiles_in_block(product) == 1}});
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

std::set<int64_t> tile_heights(const BlockProduct& product) {
  std::set<int64_t> heights;
  for (const int64_t rows : product.row_counts) {
    for (const TileRun& run : cover_rows(rows, product.tile.rows)) heights.insert(run.height);
  }
  return heights;
}

std::set<int64_t> tile_widths(const Context& context, const BlockProduct& product) {
  const int64_t vectors = ceil_div(product.columns, context.isa.lanes);
  return {std::min(vectors, product.tile.vectors), (vectors - 1) % product.tile.vectors + 1};
}

// Calls the register tile for this `height` and `width`. The first tile of a panel of halves widens it for the rest.
std::string call_tiles(const Context& context, const BlockProduct& product, RegisterTile tile, bool is_half) {
  const bool keeps = is_half && tiles_in_block(product) > 1;
  std::set<int64_t> first_heights;
  for (const int64_t rows : product.row_counts) first_heights.insert(cover_rows(rows, product.tile.rows)[0].height);
  std::string calls;
  const auto add_call = [&](std::string_view condition, PanelFormat format, std::string_view panel) {
    tile.format = format;
    calls += fmt::format("{}if ({}height == {} && width == {}) {}(a, {}, kept, ahead, sums);\n",
                         calls.empty() ? "" : "else ", condition, tile.shape.rows, tile.shape.vectors,
                         print_register_tile(context, tile), panel);
  };
  for (const int64_t width : tile_widths(context, product)) {
    for (const int64_t height : tile_heights(product)) {
      tile.shape = {height, width};
      if (keeps && first_heights.contains(height)) add_call("line + top == 0 && ", PanelFormat::HalfKept, "weights");
      add_call("", is_half && !keeps ? PanelFormat::Half : PanelFormat::Float, keeps ? "kept" : "weights");
    }
  }
  return calls;
}

// A constant where there is one size, so that the C compiler can unroll.
std::string size_expression(const std::set<int64_t>& sizes, const std::string& general) {
  return sizes.size() == 1 ? std::to_string(*sizes.begin()) : general;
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
  const bool fetches_block = copies_block || count_slices(context, product) > 1;
  const int64_t least = std::max(items_per_task(panels, cycles), fetches_block ? kColumnsPerCopy / panel_columns : 1);
  const int64_t groups = std::min(ceil_div(kEnoughTasks, blocks), ceil_div(panels, least));
  return ceil_div(panels, groups);
}

std::string print_panels(const Context& context, const BlockProduct& product, const Index& first_panel,
                         int64_t panels) {
  const bool is_packed = has_constant_weights(context);
  const int64_t slices = count_slices(context, product);
  const DType storage = is_packed ? weight_storage(context, product) : DType::F32;
  const int64_t depth = depth_of(product) / slices;
  const int64_t tiles = tiles_in_block(product);
  const int64_t vectors = ceil_div(product.columns, context.isa.lanes);
  const int64_t panel_columns = product.tile.vectors * context.isa.lanes;

  // The tiles of one panel share the work of prefetching the next. A lone tile prefetches just ahead of itself.
  const int64_t step_bytes = panel_columns * size_of(storage);
  const bool prefetches_block = weights_stay_in_cache(context, product);
  const int64_t prefetch_bytes = prefetches_block ? ceil_div(product.next_block_bytes, panels * tiles * depth * slices)
                                                  : ceil_div(is_packed ? step_bytes : 0, tiles);
  RegisterTile tile{product.tile, product.row_stride, product.depth, PanelFormat::Float, prefetch_bytes};
  tile.continues = slices > 1;
  tile.streams = is_packed && tiles == 1;
  if (tile.continues) tile.depth.front().count /= slices;
  const int64_t tile_sums = product.tile.rows * product.tile.vectors;
  const bool needs_scratch = !is_packed || (storage == DType::F16 && tiles > 1);
  const LaneAxis column{"column", product.columns};
  return fill(
      kPanels,
      {{"kept", context.scratch.allocate(needs_scratch ? depth * panel_columns : 0)},
       {"next_block", product.next_block},
       {"row_of_next_tile",
        fill("$out + ($position)",
             {{"out", context.signature.pointer_to(context.kernel.root).name},
              {"position", product.position + product.tile.rows * context.anchor().type.shape.back()}})},
       {"slices", slices},
       {"slice_stride", tile.continues ? tile.depth.front().count * tile.depth.front().left_stride : 0},
       {"sums", context.scratch.allocate((tile.continues ? panels * tiles : 1) * tile_sums * context.isa.lanes)},
       {"sums_per_tile", tile.continues ? tile_sums : 0},
       {"first_panel", first_panel},
       {"panels", panels},
       {"panel_count", panel_count(context, product)},
       {"tile_rows", product.tile.rows},
       {"tile_vectors", product.tile.vectors},
       {"width", size_expression(tile_widths(context, product),
                                 fmt::format("least({0}, {1} - panel * {0})", product.tile.vectors, vectors))},
       {"height",
        size_expression(tile_heights(product),
                        fmt::format("(rows - top) % {0} == 0 ? {0} : least({0} - 1, rows - top)", product.tile.rows))},
       {"prepare_panel",
        is_packed ? find_packed_panel(context, product, storage, !prefetches_block) : compute_panel(context, product)},

       {"prefetch_per_tile", depth * prefetch_bytes},
       {"line_stride", product.line_stride},
       {"row_stride", product.row_stride},
       {"multiply", call_tiles(context, product, tile, storage == DType::F16)},
       {"locate_row", product.locate_row},
       {"write", print_vector_write(context, column, product.position + column.index(), "sum").statements}});
}

}  // namespace modelc::codegen::cpu
