#include "codegen/gpu/patterns.h"

#include <algorithm>
#include <array>
#include <set>

#include "codegen/gpu/tilings/attention.h"
#include "codegen/gpu/tilings/expansion.h"
#include "codegen/gpu/tilings/product_chain.h"
#include "codegen/gpu/tilings/rows.h"
#include "codegen/gpu/tilings/running_attention.h"
#include "codegen/plan/weights.h"
#include "graph/constants.h"

namespace modelc::codegen::gpu {
namespace {

// A thread of a depthwise convolution keeps to one channel, whose weights stay in its registers.
constexpr int64_t kMostDepthwiseTaps = 81;
// The first of a chain is computed again in each tile's halo, so it must be cheap and the halo narrow.
constexpr int64_t kMostTapsInHalo = 9;
constexpr int64_t kMostChainedTapsAlongAxis = 7;

class Matcher {
 public:
  explicit Matcher(const Setting& setting) : setting_(setting), graph_(setting.graph()) {
    for (const Kernel& kernel : setting.fusion.kernels) {
      kernels_[kernel.root] = &kernel;
      for (const ir::Value read : kernel.reads) ++readers_[read];
    }
  }

  // The first rule that applies wins.
  Match ending_in(const Kernel& kernel) const {
    if (!kernel.anchor) return {{kernel}, ElementwisePattern{}};
    if (anchor_of(kernel).is<ir::Warp>()) return {{kernel}, WarpPattern{}};
    if (anchor_of(kernel).type.dtype != DType::F32) return {{kernel}, GenericPattern{}};
    constexpr std::array kRules{&Matcher::depthwise_chain, &Matcher::norm_and_product, &Matcher::attention,
                                &Matcher::product_chain,   &Matcher::expansion,        &Matcher::depthwise,
                                &Matcher::product,         &Matcher::reduction,        &Matcher::rows};
    for (const auto rule : kRules) {
      if (std::optional<Match> match = (this->*rule)(kernel)) return *std::move(match);
    }
    return {{kernel}, GenericPattern{}};
  }

 private:
  std::optional<Match> depthwise_chain(const Kernel& second) const {
    const Kernel* const first = sole_source(second);
    if (first == nullptr || !can_chain(*first) || !can_chain(second) || !keeps_shape(*first, second) ||
        setting_.product_of(*first).taps > kMostTapsInHalo) {
      return std::nullopt;
    }
    return depthwise_if_it_fits({*first, second});
  }

  // The norm's input must be stored as halves already, since the product reads it as such. Wave groups go on
  // multiplying while the rows are summed, so they can take on more.
  std::optional<Match> norm_and_product(const Kernel& kernel) const {
    const Kernel* const source = sole_source(kernel);
    const Machine& machine = setting_.machine;
    if (source == nullptr || !anchor_of(kernel).is<ir::MatMul>() || !machine.matrix.finds_moments) return std::nullopt;
    const std::optional<FoldedNorm> norm = as_folded_norm(graph_, *source);
    if (!norm || !is_temporary_of_halves(norm->input)) return std::nullopt;
    ProductPattern pattern = product_pattern(kernel);
    const Product& sizes = pattern.product;
    const ProductCosts& costs = machine.costs.product;
    const bool pays =
        sizes.rows <= costs.most_folded_rows || (machine.has_wave_groups() && setting_.is_large(sizes) &&
                                                 sizes.multiplications() <= costs.most_folded_multiplications);
    if (!pays || pattern.left != DType::F16 || !pattern.has_weights || sizes.batches > 1 ||
        sizes.depth != anchor_of(*source).type.shape.back()) {
      return std::nullopt;
    }
    pattern.norm = norm;
    return Match{{*source, kernel}, pattern};
  }

  std::optional<Match> attention(const Kernel& mixing) const {
    const Kernel* const softmax = sole_source(mixing);
    const Kernel* const scoring = softmax != nullptr ? sole_source(*softmax) : nullptr;
    if (scoring == nullptr || !anchor_of(*scoring).is<ir::MatMul>() || !anchor_of(*softmax).is<ir::Softmax>() ||
        !anchor_of(mixing).is<ir::MatMul>() || anchor_of(*scoring).type != anchor_of(*softmax).type ||
        anchor_of(*softmax).type != graph_[anchor_of(mixing).inputs[0]].type) {
      return std::nullopt;
    }
    const AttentionPattern pattern{setting_.product_of(*scoring), setting_.product_of(mixing),
                                   multiplies_halves(*scoring) && multiplies_halves(mixing) ? DType::F16 : DType::F32};
    if (pattern.scoring.batches != pattern.mixing.batches || pattern.scoring.rows != pattern.mixing.rows)
      return std::nullopt;
    const Group group{*scoring, *softmax, mixing};
    const RunningAttentionPattern running{pattern.scoring, pattern.mixing};
    if (pattern.operands == DType::F16 && !has_epilogue(*softmax) &&
        has_running_attention_tiling(setting_.machine, running)) {
      return Match{group, running};
    }
    return has_attention_tiling(setting_.machine, pattern) ? std::optional(Match{group, pattern}) : std::nullopt;
  }

  // If another kernel reads the first product too, that is computed twice. One that can fold a norm is left to do so.
  std::optional<Match> product_chain(const Kernel& second) const {
    const Kernel* const first = can_join_products(second) ? sole_source(second) : nullptr;
    if (first == nullptr || !can_join_products(*first) || norm_and_product(*first)) return std::nullopt;
    const ProductChainPattern pattern{{setting_.product_of(*first), setting_.product_of(second)}};
    if (pattern.products[0].rows != pattern.products[1].rows || !has_product_chain_tiling(setting_.machine, pattern)) {
      return std::nullopt;
    }
    return Match{{*first, second}, pattern};
  }

  // The product's epilogue keeps the order of its elements, so its rows are pixels if its columns are the channels.
  std::optional<Match> expansion(const Kernel& kernel) const {
    const Kernel* const source = is_depthwise(kernel) ? sole_source(kernel) : nullptr;
    if (source == nullptr || !can_join_products(*source) || norm_and_product(*source) ||
        readers_.at(source->root) > 1 || setting_.fusion.places.contains(source->root)) {
      return std::nullopt;
    }
    const Product filter = setting_.product_of(kernel);
    const Product product = setting_.product_of(*source);
    Group group{*source, kernel};
    // Where launches overlap, a further one costs less than the product of a wide halo does.
    const bool has_wide_halo = filter.taps > kMostTapsInHalo || Window::down(graph_, anchor_of(kernel)).stride > 1;
    if (setting_.machine.overlaps_launches && has_wide_halo) return std::nullopt;
    if (filter.columns != 1 || product.columns != filter.batches || product.depth >= product.columns ||
        !has_expansion_tiling(setting_, group)) {
      return std::nullopt;
    }
    return Match{std::move(group), ExpansionPattern{}};
  }

  std::optional<Match> depthwise(const Kernel& kernel) const {
    return is_depthwise(kernel) ? depthwise_if_it_fits({kernel}) : std::nullopt;
  }

  std::optional<Match> product(const Kernel& kernel) const {
    if (!anchor_of(kernel).is<ir::MatMul>() && !anchor_of(kernel).is<ir::Conv>()) return std::nullopt;
    return Match{{kernel}, product_pattern(kernel)};
  }

  std::optional<Match> reduction(const Kernel& kernel) const {
    if (!anchor_of(kernel).is<ir::Reduce>()) return std::nullopt;
    return Match{{kernel}, ReductionPattern{}};
  }

  std::optional<Match> rows(const Kernel& kernel) const {
    const ir::Node& node = anchor_of(kernel);
    if (!node.is<ir::LayerNorm>() && !node.is<ir::Softmax>()) return std::nullopt;
    if (!fits_in_registers(node.type.shape.back())) return std::nullopt;
    return Match{{kernel}, RowsPattern{}};
  }

  const ir::Node& anchor_of(const Kernel& kernel) const { return setting_.anchor_of(kernel); }

  // The kernel whose root, perhaps reshaped, is the anchor's first operand and is used by `reader` for nothing else.
  const Kernel* sole_source(const Kernel& reader) const {
    if (anchor_of(reader).type.dtype != DType::F32) return nullptr;
    for (ir::Value value = anchor_of(reader).inputs[0];; value = graph_[value].inputs[0]) {
      int64_t uses = 0;
      for (const ir::Value user : reader.computed) uses += std::ranges::count(graph_[user].inputs, value);
      if (uses != 1) return nullptr;
      if (const auto found = kernels_.find(value); found != kernels_.end()) {
        return found->second->anchor ? found->second : nullptr;
      }
      if (!graph_[value].is<ir::Reshape>()) return nullptr;
    }
  }

  bool has_epilogue(const Kernel& kernel) const {
    ir::Value value = kernel.root;
    while (graph_[value].is<ir::Reshape>()) value = graph_[value].inputs[0];
    return value != kernel.anchor;
  }

  bool keeps_shape(const Kernel& source, const Kernel& reader) const {
    return anchor_of(source).type == graph_[source.root].type &&
           graph_[source.root].type == graph_[anchor_of(reader).inputs[0]].type;
  }

  bool can_join_products(const Kernel& kernel) const {
    if (!anchor_of(kernel).is<ir::MatMul>() || anchor_of(kernel).type.dtype != DType::F32) return false;
    const ProductPattern pattern = product_pattern(kernel);
    return pattern.has_weights && pattern.left == DType::F16 && pattern.product.batches == 1;
  }

  bool is_depthwise(const Kernel& kernel) const {
    const ir::Node& node = anchor_of(kernel);
    if (!node.is<ir::Conv>() || node.type.dtype != DType::F32 || !ir::is_constant(graph_, node.inputs[1])) return false;
    const Product sizes = setting_.product_of(kernel);
    return sizes.batches > 1 && sizes.tap_depth() == 1 && sizes.taps <= kMostDepthwiseTaps;
  }

  bool can_chain(const Kernel& kernel) const {
    const auto is_plain = [&](size_t axis) {
      const Window window = Window::along(graph_, anchor_of(kernel), axis);
      return window.stride == 1 && window.dilation == 1 && window.taps <= kMostChainedTapsAlongAxis;
    };
    return is_depthwise(kernel) && setting_.product_of(kernel).columns == 1 && is_plain(0) && is_plain(1);
  }

  std::optional<Match> depthwise_if_it_fits(Group group) const {
    if (depthwise_tilings(setting_, group).empty()) return std::nullopt;
    return Match{std::move(group), DepthwisePattern{}};
  }

  ProductPattern product_pattern(const Kernel& kernel) const {
    const ir::Value right = anchor_of(kernel).inputs[1];
    const bool has_weights = ir::is_constant(graph_, right);
    const DType left = multiplies_halves(kernel) ? DType::F16 : DType::F32;
    return {setting_.product_of(kernel), left, has_weights && is_exact_in_half(graph_, right) ? DType::F16 : left,
            has_weights, stored_rows(kernel)};
  }

  std::optional<ir::Value> stored_rows(const Kernel& kernel) const {
    const Product sizes = setting_.product_of(kernel);
    ir::Value value = anchor_of(kernel).inputs[0];
    while (!setting_.fusion.stored[value] && graph_[value].is<ir::Reshape>()) value = graph_[value].inputs[0];
    const bool is_dense = !sizes.is_conv && graph_[value].type.elements() == sizes.batches * sizes.rows * sizes.depth;
    return is_dense && setting_.fusion.stored[value] && is_temporary_of_halves(value) ? std::optional(value)
                                                                                      : std::nullopt;
  }

  // Whether a product may round both its operands to halves: at fp16, unless one was kept F32 for its range.
  bool multiplies_halves(const Kernel& kernel) const {
    return setting_.precision == Precision::Fp16 &&
           std::ranges::all_of(anchor_of(kernel).inputs, [&](ir::Value input) { return may_round_to_half(input); });
  }

  bool may_round_to_half(ir::Value value) const {
    const ir::Node& node = graph_[value];
    if (node.type.dtype != DType::F32) return size_of(node.type.dtype) == 1;
    if (node.is<ir::Input>()) return !graph_.float32_values.contains(value);
    if (ir::is_constant(graph_, value)) return fits_in_half(graph_, value);
    if (setting_.fusion.stored[value]) return setting_.storage(value) == DType::F16;
    if (node.is<ir::Gather>()) return may_round_to_half(node.inputs[0]);
    return std::ranges::all_of(node.inputs, [&](ir::Value input) { return may_round_to_half(input); });
  }

  bool is_temporary_of_halves(ir::Value value) const {
    const Fusion& fusion = setting_.fusion;
    while (!fusion.stored[value] && (graph_[value].is<ir::Reshape>() || graph_[value].is<ir::View>())) {
      value = graph_[value].inputs[0];
    }
    return setting_.storage && fusion.stored[value] && !fusion.places.contains(value) &&
           setting_.storage(value) == DType::F16;
  }

  const Setting& setting_;
  const ir::Graph& graph_;
  std::map<ir::Value, const Kernel*> kernels_;  // by root
  std::map<ir::Value, int> readers_;
};

}  // namespace

std::vector<Match> match_patterns(const Setting& setting) {
  const Matcher matcher(setting);
  std::vector<Match> matches;
  std::set<ir::Value> needed;
  for (auto kernel = setting.fusion.kernels.rbegin(); kernel != setting.fusion.kernels.rend(); ++kernel) {
    if (!needed.contains(kernel->root) && !setting.fusion.places.contains(kernel->root)) continue;
    Group& group = matches.emplace_back(matcher.ending_in(*kernel)).group;
    for (size_t i = 1; i < group.size(); ++i) std::erase(group[i].reads, group[i - 1].root);
    needed.merge(reads_of(group));
  }
  std::ranges::reverse(matches);
  return matches;
}

}  // namespace modelc::codegen::gpu
