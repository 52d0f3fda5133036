#include "codegen/cpu/kernels/panels.h"

#include "base/error.h"
#include "codegen/cpu/kernels/matrix_tile.h"
#include "codegen/cpu/kernels/paired_sums.h"
#include "codegen/cpu/vector_expression.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"
#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

// A long summed axis goes in slices, so that one slice of the block stays in the cache for all the task's panels.
constexpr std::string_view kPanels = R"(
vec* kept = (vec*)$kept;
const char* ahead = (const char*)($next_block);
const idx first_panel = $first_panel, end_panel = least(first_panel + $panels, $panel_count);
for (idx slice = 0; slice < $slices; ++slice) {
  vec* sums = (vec*)$sums;
  for (idx panel = first_panel; panel < end_panel; ++panel) {
    const idx first_column = panel * $tile_vectors * LANES, width = $width;
    $prepare_panel
    $tiles
  }
}
)";

constexpr std::string_view kTilesOfPanel = R"(
for (idx line = 0; line < $lines; ++line) {
  for (idx top = 0, height; top < $rows; top += height, ahead += $prefetch_per_tile, sums += $sums_per_tile) {
    height = $height;
    const f32* a = $left + line * $line_stride + top * $row_stride + slice * $slice_stride;
    if (slice == 0) UNROLL for (idx i = 0; i < $sums_per_tile; ++i) sums[i] = splat(0);
    $claim
    $whole_tile
    $multiply
    $finish
  }
}
)";

// Each tile claims the memory of the next one's results, which another core may hold.
constexpr std::string_view kClaimNextTile = R"(
if (slice == $slices - 1) UNROLL for (idx r = 0; r < $tile_rows; ++r) {
  const idx row = top + r;
  $locate_row
  UNROLL for (idx i = 0; i < $tile_vectors * LANES; i += 16) claim($out + ($position) + first_column + i);
}
)";

constexpr std::string_view kWholeTileInRegisters = R"(
if (height == $tile_rows && width == $tile_vectors) {
  const idx height = $tile_rows, width = $tile_vectors;
  vec sums[$tile_rows * $tile_vectors];
  $multiply(a, weights, 0, ahead, sums);
  $finish
  continue;
}
)";

constexpr std::string_view kFinishTile = R"(
if (slice < $slices - 1) continue;
$unrolled for (idx r = 0; r < height; ++r) {
  const idx row = top + r;
  $locate_row
  UNROLL for (idx v = 0; v < $tile_vectors; ++v) {
    if (v >= width) break;
    const idx column = first_column + v * LANES;
    vec sum = sums[r * width + v];
    $restore
    $write
  }
}
)";

constexpr std::string_view kFindPanel = R"(
const $element* matrix = $packed + ($matrix);
const $element* weights = matrix + first_column * $depth + slice * $slice_depth * width * LANES;
$aim_prefetch
)";

// The tiles of one panel share the work of prefetching the next. A lone tile prefetches just ahead of itself.
constexpr std::string_view kAimAtNextPanel = R"(
const idx wraps = panel + 1 == end_panel && slice + 1 < $slices;
const idx next_panel = wraps ? first_panel : panel + 1, next_slice = panel + 1 < end_panel ? slice : (slice + 1) % $slices;
ahead = (const char*)(matrix + (next_panel * $depth + next_slice * $slice_depth) * $panel_columns);
)";
constexpr std::string_view kAimAtOwnPanel = "ahead = (const char*)weights + 2048;";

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

constexpr std::string_view kComputePanelOfShorts = R"(
for (idx word = 0; word < ($depth + 1) / 2; ++word) {
  for (idx v = 0; v < width; ++v) {
    const idx column = first_column + v * LANES;
    uvec terms = {0};
    UNROLL for (int i = 0; i < 2; ++i) {
      const idx k = 2 * word + i;
      if (k == $depth) break;
      $read
      terms |= nearest(b, splat($factor), 0) << 16 >> (16 - 16 * i);
    }
    kept[word * width + v] = (vec)terms;
  }
}
const vec* weights = kept;
)";

int64_t count_slices(const PanelProduct& product) {
  constexpr int64_t kLongestSlice = 1024;
  constexpr int64_t kShortestSlice = kLongestSlice / 2;
  const int64_t count = product.depth.empty() ? 1 : product.depth.front().count;
  if (!product.is_packed || tiles_in_block(product) == 1) return 1;
  int64_t granule = product.pairing ? kPairingGroup : 1;
  if (product.chunk() > 0 && product.depth.size() == 1) granule = product.integers->words(1);
  for (int64_t slices = ceil_div(depth_of(product), kLongestSlice); slices * kShortestSlice <= depth_of(product);
       ++slices) {
    if (count % (slices * granule) == 0) return slices;
  }
  return 1;
}

bool rounds_weights(const Site& site) {
  return site.precision == Precision::Fp16 && fits_in_half(site.graph(), site.anchor().inputs[1]);
}

// Halves save memory traffic, which weights that stay in the cache do not need.
DType weight_storage(const Site& site, const PanelProduct& product) {
  if (!product.is_packed || product.integers || site.anchor().type.dtype != DType::F32) return DType::F32;
  const bool saves_traffic = !product.is_cached && is_exact_in_half(site.graph(), site.anchor().inputs[1]);
  return saves_traffic || rounds_weights(site) ? DType::F16 : DType::F32;
}

int64_t panels_per_task(const Site& site, const PanelProduct& product, int64_t blocks) {
  constexpr int64_t kEnoughTasks = 32;
  constexpr int64_t kColumnsPerSlice = 128;
  const int64_t panels = panel_count(site, product);
  const int64_t rows = product.max_lines * *product.row_counts.rbegin();
  const int64_t panel_columns = product.tile.vectors * site.isa.lanes;
  const int64_t cycles = depth_of(product) * std::max(rows * product.tile.vectors / 2, panel_columns / 3);
  const int64_t least =
      std::max(deal_items(panels, cycles).per_task, product.slices > 1 ? kColumnsPerSlice / panel_columns : 1);
  const int64_t groups = std::min(ceil_div(kEnoughTasks, blocks), ceil_div(panels, least));
  return ceil_div(panels, groups);
}

// A shallow tile's trip through memory is up to a tenth of its time. Sparing it takes a copy of the epilogue for each
// sum, so the product must be large and its epilogue short.
bool may_finish_in_registers(const Site& site, const PanelProduct& product) {
  constexpr int64_t kMostDepth = 48;
  constexpr int64_t kLeastResults = 100'000;
  constexpr int64_t kMostOperations = 5;
  const auto is_in_epilogue = [&](ir::Value value) {
    return value > site.kernel.anchor && site.graph()[value].is<ir::Map>();
  };
  const auto is_slow = [&](ir::Value value) {
    constexpr std::array kQuick{ir::Fn::Add, ir::Fn::Sub, ir::Fn::Mul, ir::Fn::Relu, ir::Fn::Min, ir::Fn::Max};
    return is_in_epilogue(value) && std::ranges::count(kQuick, site.graph()[value].as<ir::Map>()->fn) == 0;
  };
  return depth_of(product) <= kMostDepth && site.anchor().type.elements() >= kLeastResults && product.is_packed &&
         product.storage == DType::F32 && product.chunk() == 0 &&
         std::ranges::count_if(site.kernel.computed, is_in_epilogue) <= kMostOperations &&
         std::ranges::none_of(site.kernel.computed, is_slow);
}

// Names what is done to the weights before they are packed.
std::string form_of(const Site& site, const PanelProduct& product) {
  if (product.integers) return product.integers->layout(site);
  return product.pairing ? "scaled" : "plain";
}

class PanelPrinter {
 public:
  PanelPrinter(const Context& context, const PanelProduct& product, const Block& block)
      : context_(context),
        product_(product),
        block_(block),
        row_(block.locate_row("line", "row")),
        depth_(depth_of(product)),
        slice_depth_(depth_ / product.slices),
        tiles_(tiles_in_block(product)),
        tile_sums_(product.tile.rows * product.tile.vectors),
        panel_columns_(product.tile.vectors * context.isa.lanes),
        column_{"column", product.columns} {}

  std::string print() const {
    const bool keeps_panel = !product_.is_packed || (product_.storage == DType::F16 && tiles_ > 1);
    const int64_t live_tiles = product_.slices > 1 ? product_.panels * tiles_ : 1;
    const std::string claim = claim_next_tile();
    return fill(kPanels, {{"kept", context_.scratch.allocate(keeps_panel ? slice_depth_ * panel_columns_ : 0)},
                          {"next_block", block_.next},
                          {"first_panel", block_.part * product_.panels},
                          {"panels", product_.panels},
                          {"panel_count", panel_count(context_, product_)},
                          {"slices", product_.slices},
                          {"sums", context_.scratch.allocate(live_tiles * tile_sums_ * context_.isa.lanes)},
                          {"tile_vectors", product_.tile.vectors},
                          {"width", print_tile_width(context_, product_, "panel")},
                          {"prepare_panel", product_.is_packed ? find_packed_panel() : compute_panel()},
                          {"tiles", print_tiles(claim)}});
  }

 private:
  std::string find_packed_panel() const {
    const ir::Value right = context_.anchor().inputs[1];
    const DType storage = product_.storage;
    const auto make = [graph = context_.signature.fusion().graph, anchor = context_.kernel.anchor.value(), right,
                       storage, pairing = product_.pairing, integers = product_.integers] {
      if (integers) return weight_words(*graph, anchor, *integers);
      const Tensor weights = float_constant(*graph, right, storage);
      return pairing ? scaled_weights(weights.widened(), *pairing, storage) : weights;
    };
    const Pointer packed = pack_panels(context_, product_, right, storage, form_of(context_, product_), make);
    const std::string aim_prefetch =
        fill(tiles_ == 1 ? kAimAtOwnPanel : kAimAtNextPanel, {{"depth", depth_},
                                                              {"slices", product_.slices},
                                                              {"slice_depth", slice_depth_},
                                                              {"panel_columns", panel_columns_}});
    return fill(kFindPanel, {{"element", type_name(storage)},
                             {"packed", packed.name},
                             {"matrix", block_.matrix * packed_matrix_elements(context_, product_)},
                             {"depth", depth_},
                             {"slice_depth", slice_depth_},
                             {"aim_prefetch", product_.is_cached ? "" : aim_prefetch}});
  }

  std::string compute_panel() const {
    const int64_t depth = context_.product().depth;
    const Index k = Index::variable("k", depth);
    const auto read = [&](const Index& row) {
      const Coordinates at = unflatten((row + column_.index()).recombined(), context_.operand_shape(1));
      return print_vector_read(context_, column_, context_.anchor().inputs[1], at, "b").statements;
    };
    if (product_.integers) {
      return fill(kComputePanelOfShorts, {{"depth", depth},
                                          {"read", read((block_.matrix * depth + k) * product_.columns)},
                                          {"factor", float_literal(1 / product_.integers->right_grid.value().step)}});
    }
    return fill(
        kComputePanel,
        {{"depth", depth}, {"read", read(block_.matrix * product_.matrix_stride + right_offset(product_.depth, k))}});
  }

  RegisterTile register_tile() const {
    const int64_t panel_bytes = product_.is_packed ? panel_columns_ * size_of(product_.storage) : 0;
    RegisterTile tile{product_.tile, product_.row_stride, product_.depth};
    tile.prefetch_bytes = product_.is_cached ? ceil_div(block_.next_bytes, product_.panels * tiles_ * depth_)
                                             : ceil_div(panel_bytes, tiles_);
    tile.terms = product_.terms();
    tile.chunk = product_.chunk();
    tile.is_paired = product_.pairing.has_value();
    tile.continues = product_.slices > 1;
    tile.streams = product_.is_packed && tiles_ == 1;
    if (tile.continues) tile.depth.front().count /= product_.slices;
    return tile;
  }

  std::string print_tiles(const std::string& claim) const {
    const RegisterTile tile = register_tile();
    const TileCall call{"height", "width", "a", "weights", "ahead", "sums", "line + top == 0", "kept"};
    return fill(kTilesOfPanel,
                {{"lines", block_.lines},
                 {"rows", block_.rows},
                 {"left", block_.left},
                 {"prefetch_per_tile", slice_depth_ * tile.prefetch_bytes},
                 {"sums_per_tile", tile.continues ? tile_sums_ : 0},
                 {"height", print_tile_height(product_, block_.rows, "top")},
                 {"line_stride", product_.line_stride},
                 {"row_stride", product_.row_stride},
                 {"slice_stride", tile.continues ? tile.depth.front().count * tile.depth.front().left_stride : 0},
                 {"claim", claim},
                 {"whole_tile", product_.finishes_in_registers ? whole_tile_in_registers(tile) : ""},
                 {"multiply", print_tile_calls(context_, product_, tile, product_.storage, call)},
                 {"finish", finish_tile("")}});
  }

  std::string whole_tile_in_registers(RegisterTile tile) const {
    tile.is_inline = true;
    return fill(kWholeTileInRegisters, {{"tile_rows", product_.tile.rows},
                                        {"tile_vectors", product_.tile.vectors},
                                        {"multiply", print_register_tile(context_, tile)},
                                        {"finish", finish_tile("UNROLL")}});
  }

  std::string claim_next_tile() const {
    return fill(kClaimNextTile,
                {{"slices", product_.slices},
                 {"tile_rows", product_.tile.rows},
                 {"tile_vectors", product_.tile.vectors},
                 {"locate_row", row_.statements},
                 {"out", context_.signature.pointer_to(context_.kernel.root).name},
                 {"position", row_.position + product_.tile.rows * context_.anchor().type.shape.back()}});
  }

  std::string finish_tile(const char* unrolled) const {
    std::string restore = product_.pairing ? print_unpairing(context_, *product_.pairing) : "";
    if (product_.integers) {
      const Index column = block_.matrix * product_.columns + column_.index();
      restore = print_integer_result(context_, *product_.integers, column, block_.row_step);
    }
    const std::string result = product_.integers ? "result" : from_floats(context_, "sum");
    return fill(kFinishTile,
                {{"slices", product_.slices},
                 {"unrolled", unrolled},
                 {"locate_row", row_.statements},
                 {"tile_vectors", product_.tile.vectors},
                 {"restore", restore},
                 {"write", print_vector_write(context_, column_, row_.position + column_.index(), result).statements}});
  }

  const Context& context_;
  const PanelProduct& product_;
  const Block& block_;
  RowPlace row_;
  int64_t depth_;
  int64_t slice_depth_;
  int64_t tiles_;      // in a block
  int64_t tile_sums_;  // vectors
  int64_t panel_columns_;
  LaneAxis column_;
};

}  // namespace

std::string PanelProduct::text() const {
  const std::string weights = is_packed ? fmt::format("{} weights", name_of(storage)) : "no weights";
  return fmt::format("tiles of {} rows and {} vectors, {} panels a task, {} slices, {}{}", tile.rows, tile.vectors,
                     panels, slices, integers ? integers->text() : weights,
                     finishes_in_registers ? ", finished in registers" : "");
}

int64_t PanelProduct::spare_floats() const { return chunk() > 0 ? kMatrixRows * row_stride : 0; }

TileShape choose_unpaired_tile(const Site& site, const PanelProduct& product, int64_t rows, int64_t depth,
                               int64_t row_stride) {
  const int64_t vectors = ceil_div(product.columns, site.isa.lanes);
  if (product.chunk() > 0) return choose_matrix_tile(vectors, product.terms());
  return choose_tile(site.isa, rows, vectors, depth, row_stride, product.terms());
}

int64_t plan_panels(const Site& site, int64_t blocks, int64_t uses_of_weights, PanelProduct& product) {
  constexpr int64_t kUsesThatKeepWeightsCached = 8;
  product.is_packed = ir::is_constant(site.graph(), site.anchor().inputs[1]);
  product.is_cached = uses_of_weights >= kUsesThatKeepWeightsCached &&
                      fits_in_cache(product.matrices * depth_of(product) * product.columns);
  product.storage = weight_storage(site, product);
  product.slices = count_slices(product);
  product.panels = panels_per_task(site, product, blocks);
  product.finishes_in_registers = may_finish_in_registers(site, product);
  return ceil_div(panel_count(site, product), product.panels);
}

Tensor weights_in_use(const Site& site) {
  const DType dtype = rounds_weights(site) ? DType::F16 : DType::F32;
  return float_constant(site.graph(), site.anchor().inputs[1], dtype).widened();
}

std::string place_numbers(const Context& context, const std::string& name, const std::vector<float>& numbers) {
  const auto copy = [numbers](std::span<std::byte> out) { copy_bytes(std::as_bytes(std::span(numbers)), out.data()); };
  return context.signature.packed(context.anchor().inputs[1], name, DType::F32, std::ssize(numbers), copy).name;
}

std::string print_panels(const Context& context, const PanelProduct& product, const Block& block) {
  std::string panels = PanelPrinter(context, product, block).print();
  if (product.chunk() == 0) return panels;
  return fmt::format("CLAIM_MATRIX_UNIT({});\n{}RELEASE_MATRIX_UNIT();\n", product.chunk(), panels);
}

}  // namespace modelc::codegen::cpu
