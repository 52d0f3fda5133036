#include "codegen/cpu/kernels/matmul.h"

#include "base/error.h"
#include "codegen/cpu/kernels/matrix_tile.h"
#include "codegen/cpu/kernels/paired_sums.h"
#include "codegen/cpu/kernels/word_copies.h"
#include "codegen/cpu/vector_expression.h"
#include "codegen/print/expression.h"
#include "codegen/print/text.h"
#include "graph/constants.h"

namespace modelc::codegen::cpu {
namespace {

constexpr std::string_view kMatMul = R"(
const idx batch = $batch, first_row = $block * $block_rows;
const idx lines = 1, rows = least($block_rows, $rows - first_row);
$find_left
$panels
)";

constexpr std::string_view kCopyLeft = R"(
f32* left = $scratch;
for (idx m = first_row; m < first_row + rows && $needs_copy; ++m) {
  for (idx k = 0; k < $depth; k += LANES) {
    $read
    store(left + (m - first_row) * $stride + k, a);
  }
}
)";

constexpr std::string_view kCopyLeftWords = R"(
f32 *left = $scratch, *steps = $steps;
if ($needs_copy) {
  $copy
}
)";

// A block stays in the second-level cache while the panels pass, yet is tall enough to pay for fetching them.
int64_t choose_block_rows(const Site& site, const PanelProduct& product, int64_t depth) {
  constexpr int64_t kBlockFloats = int64_t{32} * 1024;
  constexpr int64_t kEnoughBlocks = 8;
  constexpr int64_t kManyBlocks = 24;
  const int64_t rows = site.product().rows;
  const bool has_weights = ir::is_constant(site.graph(), site.anchor().inputs[1]);
  int64_t wanted = has_weights && fits_in_cache(product.matrix_stride)
                       ? std::clamp<int64_t>(kBlockFloats / depth, 24, 96)
                       : std::clamp<int64_t>(kBlockFloats / depth, 144, 384);
  // Each thread that shares a block would fetch and round all of it, which costs more than sharing small weights does.
  if (product.integers && has_weights && fits_in_cache(product.matrix_stride / 2)) {
    wanted = std::clamp<int64_t>(rows / kEnoughBlocks, 32, 96);
  }
  // A few blocks must be alike and even in number, or one of two threads waits for the other.
  const int64_t blocks = ceil_div(rows, wanted);
  if (blocks > 1 && blocks < kManyBlocks && product.chunk() == 0) return ceil_div(rows, round_up(blocks, 2));
  return std::min(rows, round_up(ceil_div(rows, blocks), product.tile.rows));
}

// Row `m` of a batch, in the result and in the left operand.
struct MatMulRow {
  explicit MatMulRow(const Site& site)
      : sizes(site.product()),
        batch(Index::variable("batch", sizes.batches)),
        position(sizes.position<Index>(batch, Index::variable("m", sizes.rows), 0)),
        k{"k", sizes.depth},
        left(in_operand(unflatten(position, site.anchor().type.shape), site.operand_shape(0))) {
    left.back() = k.index();
    address = address_of(site, site.anchor().inputs[0], left);
    if (address && (!address->position.stride_of("m") || !address->position.stride_of("k"))) address.reset();
  }

  int64_t row_stride() const { return address.value().position.stride_of("m").value(); }
  int64_t depth_stride() const { return address.value().position.stride_of("k").value(); }

  Product sizes;
  Index batch;
  Index position;  // of its first result
  LaneAxis k;
  Coordinates left;
  std::optional<Address> address;  // if the left operand is in memory, with its rows and terms evenly spaced
};

// Defines `left` as a copy of the block, for the task that is number `part` of those that share it.
std::string print_left_copy(const Context& context, const MatMulPlan& plan, const MatMulRow& row, const Index& part) {
  const PanelProduct& product = plan.product;
  const std::string read = print_vector_read(context, row.k, context.anchor().inputs[0], row.left, "a").statements;
  if (product.pairing) return print_scaled_copy(context, product, plan.block_rows, read, needs_copy(part));
  const std::string scratch = context.scratch.allocate(plan.block_rows * product.row_stride + product.spare_floats());
  if (product.integers) {
    return fill(kCopyLeftWords, {{"scratch", scratch},
                                 {"steps", context.scratch.allocate(plan.block_rows)},
                                 {"needs_copy", needs_copy(part)},
                                 {"copy", print_row_words(context, *product.integers, read, product.row_stride)}});
  }
  return fill(kCopyLeft, {{"scratch", scratch},
                          {"needs_copy", needs_copy(part)},
                          {"depth", row.k.extent},
                          {"stride", product.row_stride},
                          {"read", read}});
}

}  // namespace

std::string MatMulPlan::text() const {
  return fmt::format("blocks of {} {}rows, {}", block_rows, copies_left ? "copied " : "", product.text());
}

MatMulPlan plan_matmul(const Site& site, std::optional<IntegerSums> integers) {
  const MatMulRow row(site);
  const Product& sizes = row.sizes;
  if (integers && !integers->right_grid) integers->chunk = choose_chunk(site, sizes.rows, integers->terms);
  const int64_t depth = integers ? integers->words(sizes.depth) : sizes.depth;
  MatMulPlan plan;
  PanelProduct& product = plan.product;
  product.integers = std::move(integers);
  product.columns = sizes.columns;
  product.matrix_stride = depth * sizes.columns;
  product.matrices = element_count(site.operand_shape(1)) / (sizes.depth * sizes.columns);
  product.tile = choose_unpaired_tile(site, product, sizes.rows, depth, depth);
  try_paired_sums(site, product);

  plan.block_rows = choose_block_rows(site, product, depth);
  const int64_t blocks = ceil_div(sizes.rows, plan.block_rows);
  product.row_counts = {plan.block_rows, sizes.rows - (blocks - 1) * plan.block_rows};

  const bool lies_in_floats = row.address && site.signature.pointer_to(row.address->value).dtype == DType::F32;
  plan.copies_left = !lies_in_floats || product.pairing || product.integers;
  // An odd number of cache lines keeps a copy's rows in different sets.
  product.row_stride = plan.copies_left ? round_up(depth, 16) | 16 : row.row_stride();
  product.depth = {{depth, plan.copies_left ? 1 : row.depth_stride(), sizes.columns}};

  const int64_t all_blocks = sizes.batches * blocks;
  plan.grid = {sizes.batches, blocks, plan_panels(site, all_blocks, all_blocks / product.matrices, product)};
  return plan;
}

std::string print_task(const Context& context, const MatMulPlan& plan) {
  const MatMulRow row(context);
  const Product& sizes = row.sizes;
  const Shape& right = context.operand_shape(1);
  const Coordinates task = task_coordinates(plan.grid);
  const Coordinates batch_start = unflatten(sizes.position<Index>(row.batch, 0, 0), context.anchor().type.shape);
  const auto locate_row = [&](const std::string& /*line*/, const std::string& in_block) {
    return RowPlace{"const idx m = first_row + " + in_block + ";", row.position};
  };
  Block block{.left = "left",
              .lines = "lines",
              .rows = "rows",
              .matrix = flatten(in_operand(batch_start, right), right) / (sizes.depth * sizes.columns),
              .part = task[2],
              .locate_row = locate_row,
              .row_step = "steps[row]"};

  std::string first_element;
  if (row.address) {
    const Index first =
        row.address->position.substitute("k", 0).substitute("m", Index::variable("first_row", sizes.rows));
    const Pointer left = context.signature.pointer_to(row.address->value);
    first_element = fmt::format("{} + ({})", left.name, first.text());
    if (row.row_stride() == sizes.depth && row.depth_stride() == 1) {
      block.next = fmt::format("{} + {}", first_element, plan.block_rows * sizes.depth);
      block.next_bytes = plan.block_rows * sizes.depth * size_of(left.dtype);
    }
  }
  return fill(kMatMul, {{"batch", task[0]},
                        {"block", task[1]},
                        {"block_rows", plan.block_rows},
                        {"rows", sizes.rows},
                        {"find_left", plan.copies_left ? print_left_copy(context, plan, row, block.part)
                                                       : "const f32* left = " + first_element + ";"},
                        {"panels", print_panels(context, plan.product, block)}});
}

}  // namespace modelc::codegen::cpu
