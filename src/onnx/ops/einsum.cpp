// Einsum, as matrix products of its operands from left to right.
#include <algorithm>
#include <map>
#include <string>

#include "onnx/operators.h"

namespace modelc::onnx {
namespace {

// One character for each axis. The axes under an ellipsis get the characters from 1 up, counted from its right end.
using Labels = std::string;
using LabelExtents = std::map<char, int64_t>;

constexpr std::string_view kEllipsis = "...";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

bool holds(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// How many axes the ellipsis of `term` stands for in a tensor of `rank`.
int ellipsis_rank(std::string_view term, int rank) {
  if (term.find(kEllipsis) == std::string_view::npos) return 0;
  return static_cast<int>(std::max<int64_t>(rank + std::ssize(kEllipsis) - std::ssize(term), 0));
}

Labels parse_term(std::string_view term, int ellipsis_axes) {
  Labels labels(term);
  const size_t dots = labels.find(kEllipsis);
  if (dots != Labels::npos) labels.erase(dots, kEllipsis.size());
  if (!std::ranges::all_of(labels, is_letter)) fail("{} is not a term of an equation", quote(term));
  for (int axis = 1; axis <= ellipsis_axes && dots != Labels::npos; ++axis)
    labels.insert(dots, 1, static_cast<char>(axis));
  return labels;
}

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

Equation parse_equation(std::string text, const std::vector<Expr>& operands) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow);
  if (std::ranges::count(left, ',') + 1 != std::ssize(operands))
    fail("{} is not for {} inputs", quote(text), operands.size());
  Equation equation;
  int ellipsis_axes = 0;
  size_t start = 0;
  for (const Expr& operand : operands) {
    const std::string term = left.substr(start, left.find(',', start) - start);
    start += term.size() + 1;
    const int hidden = ellipsis_rank(term, operand.rank());
    ellipsis_axes = std::max(ellipsis_axes, hidden);
    equation.inputs.push_back(parse_term(term, hidden));
    if (std::ssize(equation.inputs.back()) != operand.rank())
      fail("{} does not fit {}", quote(term), to_string(operand.type()));
  }

  std::string right(kEllipsis);
  for (char label = 'A'; label <= 'z'; ++label) {
    if (is_letter(label) && std::ranges::count(left, label) == 1) right += label;
  }
  equation.output = parse_term(arrow == std::string::npos ? right : text.substr(arrow + 2), ellipsis_axes);
  for (const char label : equation.output) {
    const bool is_known = !is_letter(label) || holds(left, label);
    if (!is_known || std::ranges::count(equation.output, label) > 1) fail("{} has a wrong output term", quote(text));
  }
  return equation;
}

struct Factor {
  Expr value;
  Labels labels;  // all different

  Shape extents(const Labels& wanted) const {
    Shape shape;
    for (const char label : wanted) shape.push_back(value.dim(static_cast<int64_t>(labels.find(label))));
    return shape;
  }

  // Those of its labels that are, or are not, in `others`.
  Labels among(const Labels& others, bool present = true) const {
    Labels result = labels;
    std::erase_if(result, [&](char label) { return holds(others, label) != present; });
    return result;
  }

  Expr ordered(const Labels& order) const {
    std::vector<int> permutation;
    for (const char label : order) permutation.push_back(static_cast<int>(labels.find(label)));
    return value.transpose(permutation);
  }

  Expr as_matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    const auto count = [&](const Labels& group) { return element_count(extents(group)); };
    return ordered(batch + rows + columns).reshape({count(batch), count(rows), count(columns)});
  }

  Factor summed_except(const Labels& kept) const {
    std::vector<int> axes;
    for (const char label : among(kept, false)) axes.push_back(static_cast<int>(labels.find(label)));
    return {value.sum(axes).reshape(extents(among(kept))), among(kept)};
  }
};

// Drops the axes of extent 1, which is all that broadcasting needs, and takes the diagonal of repeated labels.
Factor make_factor(Expr x, Labels labels, LabelExtents& extents) {
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const int64_t extent = x.dim(axis);
    int64_t& known = extents.try_emplace(labels[axis], 1).first->second;
    if (extent != 1 && known != 1 && known != extent) fail("one label stands for extents {} and {}", known, extent);
    if (extent != 1) known = extent;
    const size_t twin = labels.find(labels[axis], axis + 1);
    if (extent == 1) {
      x = x.squeeze(axis);
      labels.erase(axis, 1);
    } else if (twin != Labels::npos) {
      x = x.move_axis(static_cast<int>(twin), axis + 1).merge_axes(axis, 2).slice(axis, 0, extent, extent + 1);
      labels.erase(twin, 1);
    }
  }
  return {x, labels};
}

// Sums over every label that is not in `kept`.
Factor contract(Factor a, Factor b, const Labels& kept) {
  a = a.summed_except(kept + b.labels);
  b = b.summed_except(kept + a.labels);
  Labels batch;
  Labels inner;
  for (const char label : a.among(b.labels)) (holds(kept, label) ? batch : inner) += label;
  const Labels rows = a.among(b.labels, false);
  const Labels columns = b.among(a.labels, false);
  const Expr left = a.as_matrices(batch, rows, inner);
  const Expr right = b.as_matrices(batch, inner, columns);
  Shape shape = a.extents(batch + rows);
  for (const int64_t extent : b.extents(columns)) shape.push_back(extent);
  return {(inner.empty() ? left * right : matmul(left, right)).reshape(shape), batch + rows + columns};
}

void lower_einsum(Call& call) {
  constexpr size_t kMostOperands = 64;
  call.input(0);
  const std::vector<Expr> operands = call.inputs_from(0);
  if (operands.size() > kMostOperands) fail("it has {} inputs, and the limit is {}", operands.size(), kMostOperands);
  const Equation equation = parse_equation(std::string(call.text("equation")), operands);
  LabelExtents extents;
  Factor product = make_factor(operands[0], equation.inputs[0], extents);
  for (size_t i = 1; i < operands.size(); ++i) {
    Labels kept = equation.output;
    for (size_t later = i + 1; later < operands.size(); ++later) kept += equation.inputs[later];
    product = contract(product, make_factor(operands[i], equation.inputs[i], extents), kept);
  }
  product = product.summed_except(equation.output);

  Labels order;
  Shape shape;
  for (const char label : equation.output) {
    if (holds(product.labels, label)) order += label;
    shape.push_back(extents.at(label));
  }
  call.output(product.ordered(order).reshape(shape));
}

}  // namespace

Family einsum_operators() { return {{"Einsum", 12, lower_einsum}}; }

}  // namespace modelc::onnx
