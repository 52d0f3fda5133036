#include "graph/printer.h"

#include <array>

#include "base/error.h"

namespace modelc::ir {
namespace {

// Each in the order of its enumeration or variant.
constexpr auto kFnNames = std::to_array<std::string_view>(
    {"cast", "neg",        "abs",         "relu",  "floor", "ceil",       "round",    "sqrt",      "exp",
     "log",  "sin",        "cos",         "tan",   "asin",  "acos",       "atan",     "sinh",      "cosh",
     "tanh", "asinh",      "acosh",       "atanh", "erf",   "sigmoid",    "gelu_erf", "gelu_tanh", "add",
     "sub",  "mul",        "div",         "rem",   "pow",   "min",        "max",      "and",       "or",
     "xor",  "shift_left", "shift_right", "equal", "less",  "less_equal", "select"});
constexpr auto kOpNames = std::to_array<std::string_view>({"input", "constant", "map", "reshape", "view", "concat",
                                                           "pad", "gather", "scatter", "reduce", "scan", "arg_sort",
                                                           "conv", "matmul", "layer_norm", "softmax", "warp"});
constexpr auto kCombineNames = std::to_array<std::string_view>({"sum", "product", "min", "max"});
static_assert(kFnNames.size() == static_cast<size_t>(Fn::Select) + 1);
static_assert(kOpNames.size() == std::variant_size_v<Op>);

template <typename Numbers>
std::string number_list(const Numbers& numbers) {
  return modelc::to_string(Shape(numbers.begin(), numbers.end()));
}

std::string combine_name(Combine combine) { return std::string(kCombineNames[static_cast<size_t>(combine)]); }

struct AttributePrinter {
  std::string operator()(const Input& op) const { return quote(op.buffer); }
  std::string operator()(const Constant& op) const {
    constexpr int64_t kMostShown = 8;
    if (op.value.elements() > kMostShown) return fmt::format("stored as {}", modelc::name_of(op.value.dtype()));
    std::string text;
    for (int64_t i = 0; i < op.value.elements(); ++i) {
      text += fmt::format("{}{:g}", i == 0 ? "" : ", ", op.value.double_at(i));
    }
    return "{" + text + "}";
  }
  std::string operator()(const View& op) const {
    std::string axes;
    for (const auto [source, step] : op.axes) {
      if (!axes.empty()) axes += ", ";
      axes += source == View::kBroadcast ? "_" : std::to_string(source);
      if (step != 1) axes += fmt::format("*{}", step);
    }
    return fmt::format("axes=[{}] start={}", axes, number_list(op.start));
  }
  std::string operator()(const Concat& op) const { return fmt::format("axis={}", op.axis); }
  std::string operator()(const Pad& op) const { return "before=" + number_list(op.before); }
  std::string operator()(const Gather& op) const { return fmt::format("axis={}", op.axis); }
  std::string operator()(const Scatter& op) const { return op.combine ? combine_name(*op.combine) : "replace"; }
  std::string operator()(const Reduce& op) const { return combine_name(op.combine) + " axes=" + number_list(op.axes); }
  std::string operator()(const Scan& op) const { return combine_name(op.combine); }
  std::string operator()(const ArgSort& op) const { return op.descending ? "descending" : "ascending"; }
  std::string operator()(const Conv& op) const {
    return fmt::format("stride={} dilation={} pad={}+{} groups={}", number_list(op.stride), number_list(op.dilation),
                       number_list(op.pad_before), number_list(op.pad_after), op.groups);
  }
  std::string operator()(const LayerNorm& op) const { return fmt::format("epsilon={}", op.epsilon); }
  std::string operator()(const Warp& op) const { return op.kind == Warp::Kind::Luma ? "luma" : "yuv420"; }
  std::string operator()(const auto& /*op*/) const { return {}; }
};

}  // namespace

std::string_view name_of(Fn fn) { return kFnNames[static_cast<size_t>(fn)]; }

std::string_view name_of(const Op& op) {
  const auto* map = std::get_if<Map>(&op);
  return map != nullptr ? name_of(map->fn) : kOpNames[op.index()];
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (Value value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    text += fmt::format("%{}: {} = {}", value, modelc::to_string(node.type), name_of(node.op));
    for (const Value input : node.inputs) text += fmt::format(" %{}", input);
    const std::string attributes = std::visit(AttributePrinter{}, node.op);
    if (!attributes.empty()) text += " " + attributes;
    if (!node.origin.empty()) text += "  # " + quote(node.origin);
    text += '\n';
  }
  for (const Output& output : graph.outputs) {
    text += fmt::format("output {} = %{}", quote(output.buffer), output.value);
    if (output.ring) {
      text +=
          fmt::format(" ring axis={} slot=%{} head={}", output.ring->axis, output.ring->slot, quote(output.ring->head));
    }
    text += '\n';
  }
  return text;
}

}  // namespace modelc::ir
