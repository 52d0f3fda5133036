#include "codegen/plan/fusion.h"

#include <algorithm>
#include <utility>

#include "artifact/manifest.h"
#include "codegen/plan/grid.h"
#include "codegen/plan/output_copies.h"
#include "codegen/plan/shapes.h"
#include "graph/constants.h"
#include "graph/views.h"

namespace modelc::codegen {
namespace {

// Bounds on what one kernel inlines, which keep its source and its addresses short.
constexpr size_t kMaxUses = 8;
constexpr size_t kMaxBranches = 64;
constexpr int kMaxDepth = 40;
constexpr int kMaxReshapesOfViews = 2;

bool is_anchor(const ir::Node& node) {
  return !node.inputs.empty() && !node.is<ir::Map>() && !node.is<ir::Reshape>() && !node.is<ir::View>() &&
         !node.is<ir::Concat>() && !node.is<ir::Pad>() && !node.is<ir::Gather>();
}

// Whether element i of `node` needs element i of its operand, and no other.
bool is_aligned(const ir::Graph& graph, const ir::Node& node, ir::Value operand) {
  return node.is<ir::Reshape>() || (node.is<ir::Map>() && graph[operand].type.shape == node.type.shape);
}

// One way in which a kernel comes to need a value. Each prints the value's expression once.
struct Use {
  ir::Value root = 0;
  int path = 0;           // 0 for the kernel's epilogue; uses of one path are at the same positions
  bool repeated = false;  // an element may be needed many times
  int depth = 0;
  int reshapes_of_views = 0;  // each can multiply the length of an address
  bool is_reshaped = false;   // since the last change of coordinates
  size_t branches = 1;        // that the Concats on the way have between them
  bool is_conv_image = false;
  bool is_left_operand = false;  // of a product with weights, but for reshapes
};

bool keeps_channels_together(const ir::Graph& graph, const ir::Node& view) {
  const ir::StridedLayout layout = ir::layout_of(*view.as<ir::View>(), graph[view.inputs[0]].type.shape);
  return view.type.shape.back() == 1 || layout.strides.back() == 1;
}

class Fuser {
 public:
  Fuser(const ir::Graph& graph, const FusionOptions& options)
      : source_(add_output_copies(graph)), graph_(source_.graph), options_(options), uses_(graph_.nodes.size()) {}

  Fusion run() && {
    find_epilogues();
    fusion_.stored.resize(graph_.nodes.size());
    fusion_.places = source_.copies;
    for (ir::Value value = graph_.size() - 1; value >= 0; --value) visit(value);
    write_outputs_in_place();
    for (auto& [root, kernel] : kernels_) {
      std::reverse(kernel.computed.begin(), kernel.computed.end());
      std::reverse(kernel.reads.begin(), kernel.reads.end());
      fusion_.kernels.push_back(std::move(kernel));
    }
    fusion_.graph = std::make_shared<const ir::Graph>(std::move(source_.graph));
    return std::move(fusion_);
  }

 private:
  // Marks the values that could be part of an anchor's epilogue.
  void find_epilogues() {
    std::vector<bool> ends_epilogue(graph_.nodes.size());
    std::vector<int> readings(graph_.nodes.size());
    for (const ir::Node& node : graph_.nodes) {
      for (const ir::Value input : node.inputs) {
        ++readings[input];
        if (!is_aligned(graph_, node, input)) ends_epilogue[input] = true;
      }
    }
    // A value that is read beside the sum of its squares is stored in any case, so the squares need not be.
    for (const ir::Node& node : graph_.nodes) {
      if (!node.is<ir::Reduce>() || !graph_[node.inputs[0]].is(ir::Fn::Mul)) continue;
      const std::vector<ir::Value>& factors = graph_[node.inputs[0]].inputs;
      if (factors[0] == factors[1] && readings[factors[0]] > 2) ends_epilogue[factors[0]] = true;
    }
    for (const ir::Node& node : graph_.nodes) {
      follows_anchor_.push_back(is_anchor(node) || std::any_of(node.inputs.begin(), node.inputs.end(), [&](auto input) {
                                  return follows_anchor_[input] && !ends_epilogue[input];
                                }));
    }
  }

  void visit(ir::Value value) {
    const ir::Node& node = graph_[value];
    const bool is_copy = source_.copies.contains(value);
    if (!is_copy && (uses_[value].empty() || ir::is_constant(graph_, value))) return;
    if (const auto* input = node.as<ir::Input>()) {
      fusion_.places[value] = {input->buffer};
      read_from_memory(value);
      return;
    }
    if (is_copy || source_.snapshots.contains(value) || !can_inline(value)) {
      read_from_memory(value);
      kernels_[value].root = value;
      uses_[value] = {Use{value}};
      if (const auto slot = is_copy ? source_.copies.at(value).slot : std::nullopt) {
        add_use(*slot, {value, ++paths_, true});
      }
    }
    for (const Use& use : uses_[value]) {
      Kernel& kernel = kernels_[use.root];
      if (kernel.computed.empty() || kernel.computed.back() != value) kernel.computed.push_back(value);
      if (is_anchor(node)) kernel.anchor = value;
      for (size_t i = 0; i < node.inputs.size(); ++i) add_use(node.inputs[i], use_of_operand(node, i, use));
    }
  }

  void read_from_memory(ir::Value value) {
    fusion_.stored[value] = true;
    for (const Use& use : uses_[value]) {
      std::vector<ir::Value>& reads = kernels_[use.root].reads;
      if (reads.empty() || reads.back() != value) reads.push_back(value);
    }
  }

  bool can_inline(ir::Value value) const {
    const ir::Node& node = graph_[value];
    const std::vector<Use>& uses = uses_[value];
    for (const Use& use : uses) {
      if (use.depth > kMaxDepth || use.reshapes_of_views > kMaxReshapesOfViews) return false;
    }
    const Use& use = uses.front();
    if (is_anchor(node)) {
      return uses.size() == 1 && use.path == 0 && !kernels_.at(use.root).anchor && takes_epilogue(value, use.root);
    }
    if (node.is<ir::View>() && options_.stores_conv_image_channels_last && use.is_conv_image) {
      return keeps_channels_together(graph_, node);
    }
    if (node.is<ir::Reshape>() || node.is<ir::View>()) return true;
    if (options_.stores_left_operands && std::ranges::any_of(uses, &Use::is_left_operand)) return false;
    if (!node.is<ir::Map>()) {
      size_t branches = 0;
      for (const Use& each : uses) branches += each.branches * node.inputs.size();
      return uses.size() <= kMaxUses && branches <= kMaxBranches;
    }
    if (options_.reads_quantized_bytes && grid_of(graph_, value)) return uses.size() <= kMaxUses;
    if (follows_anchor_[value]) return uses.size() == 1 && use.path == 0;
    // Conversions and the arithmetic of ring positions cost less than a kernel of their own would.
    const bool is_cheap = node.is(ir::Fn::Cast) || node.type.dtype == DType::I32;
    return is_cheap ? uses.size() <= kMaxUses : uses.size() == 1 && !use.repeated;
  }

  bool takes_epilogue(ir::Value anchor, ir::Value root) const {
    const ir::Node& node = graph_[anchor];
    if (!node.is<ir::Scatter>() && !node.is<ir::ArgSort>() && !node.is<ir::Warp>()) return true;
    while (graph_[root].is<ir::Reshape>()) root = graph_[root].inputs[0];
    return root == anchor;
  }

  Use use_of_operand(const ir::Node& node, size_t position, Use use) {
    const ir::Node& operand = graph_[node.inputs[position]];
    ++use.depth;
    use.is_conv_image = node.is<ir::Conv>() && position == 0;
    if (!node.is<ir::Reshape>())
      use.is_left_operand = is_product(node) && position == 0 && ir::is_constant(graph_, node.inputs[1]);
    use.is_reshaped = use.is_reshaped || node.is<ir::Reshape>();
    if (is_aligned(graph_, node, node.inputs[position])) return use;
    use.path = ++paths_;
    if (std::exchange(use.is_reshaped, false) && !is_anchor(node) && !node.is<ir::Map>()) ++use.reshapes_of_views;
    if (node.is<ir::Concat>()) use.branches *= node.inputs.size();
    if (node.is<ir::Conv>()) {
      use.repeated = position > 0 || !options_.computes_conv_image_once;
    } else if (is_anchor(node)) {
      use.repeated = node.is<ir::MatMul>() || node.is<ir::ArgSort>() || node.is<ir::Warp>();
    } else if (!node.is<ir::Concat>() && !(node.is<ir::Pad>() && position == 0)) {
      use.repeated = use.repeated || node.type.elements() > operand.type.elements();
    }
    return use;
  }

  void add_use(ir::Value value, const Use& use) {
    std::vector<Use>& uses = uses_[value];
    // Only the latest uses can share a path with this one, short of a value that is stored in any case.
    const auto recent = uses.end() - static_cast<ptrdiff_t>(std::min(uses.size(), 4 * kMaxUses));
    const auto same =
        std::find_if(recent, uses.end(), [&](auto& u) { return u.root == use.root && u.path == use.path; });
    if (same == uses.end()) {
      uses.push_back(use);
    } else {
      same->depth = std::max(same->depth, use.depth);
      same->is_reshaped = same->is_reshaped || use.is_reshaped;
    }
  }

  // A temporary that is only copied into an output can live there instead.
  void write_outputs_in_place() {
    for (const auto& [copy, place] : source_.copies) {
      const ir::Value value = graph_[copy].inputs[0];
      if (!fusion_.stored[value] || fusion_.places.contains(value)) continue;
      if (source_.state.contains(place.buffer) || place.offset % artifact::kAlignment != 0) continue;
      fusion_.places[value] = place;
      fusion_.places.erase(copy);
      fusion_.stored[copy] = false;
      kernels_.erase(copy);
    }
  }

  GraphWithCopies source_;
  const ir::Graph& graph_;
  FusionOptions options_;
  std::vector<std::vector<Use>> uses_;
  std::vector<bool> follows_anchor_;
  std::map<ir::Value, Kernel> kernels_;  // by root
  int paths_ = 0;
  Fusion fusion_;
};

}  // namespace

Fusion fuse(const ir::Graph& graph, const FusionOptions& options) { return Fuser(graph, options).run(); }

}  // namespace modelc::codegen
