#include "passes/recognize_gelu.h"

#include <array>
#include <cmath>
#include <numbers>

#include "graph/constants.h"
#include "passes/rewrite.h"

namespace modelc::passes {
namespace {

using ir::Fn;
using Cubic = std::array<double, 4>;  // coefficients, lowest power first

constexpr ir::Value kNoValue = -1;

// A value as plain(x) + gated(x) * gate, where `gate` is the Tanh or Erf of a cubic in x.
struct GatedForm {
  ir::Value x = kNoValue;
  ir::Value gate = kNoValue;
  Cubic plain{};
  Cubic gated{};
};

Cubic add_scaled(Cubic a, const Cubic& b, double scale) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += scale * b[i];
  return a;
}

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<GatedForm> combine_forms(Fn fn, GatedForm a, GatedForm b) {
  const auto clash = [](ir::Value p, ir::Value q) { return p != kNoValue && q != kNoValue && p != q; };
  if (clash(a.x, b.x) || clash(a.gate, b.gate)) return std::nullopt;
  const ir::Value x = std::max(a.x, b.x);
  const ir::Value gate = std::max(a.gate, b.gate);
  if (fn == Fn::Add || fn == Fn::Sub) {
    const double sign = fn == Fn::Add ? 1 : -1;
    return GatedForm{x, gate, add_scaled(a.plain, b.plain, sign), add_scaled(a.gated, b.gated, sign)};
  }
  if (fn == Fn::Div) {
    if (b.x != kNoValue || b.plain[0] == 0) return std::nullopt;
    b.plain[0] = 1 / b.plain[0];
  }
  if (b.gate != kNoValue) std::swap(a, b);
  const auto plain = multiply(a.plain, b.plain);
  const auto gated = multiply(a.gated, b.plain);
  if (b.gate != kNoValue || !plain || !gated) return std::nullopt;
  return GatedForm{x, gate, *plain, *gated};
}

GatedForm form_of(const ir::Graph& graph, ir::Value value, const std::vector<GatedForm>& forms) {
  const ir::Node& node = graph[value];
  const GatedForm itself{value, kNoValue, {0, 1}};
  if (node.type.dtype != DType::F32) return itself;
  if (const auto number = ir::uniform_value(graph, value)) return {kNoValue, kNoValue, {*number}};
  if (node.is(Fn::Tanh) || node.is(Fn::Erf)) {
    const GatedForm& argument = forms[node.inputs[0]];
    return argument.gate == kNoValue ? GatedForm{argument.x, value, {}, {1}} : itself;
  }
  if (node.is(Fn::Add) || node.is(Fn::Sub) || node.is(Fn::Mul) || node.is(Fn::Div)) {
    const auto form = combine_forms(node.as<ir::Map>()->fn, forms[node.inputs[0]], forms[node.inputs[1]]);
    // Starting afresh after an offset lets the next GELU be seen.
    const bool is_offset = form && form->gate == kNoValue && form->plain[0] != 0 && form->plain[2] == 0;
    return form && !is_offset ? *form : itself;
  }
  return itself;
}

// outer * fn(inner * x)
struct ScaledGelu {
  Fn fn;
  ir::Value x;
  double inner;
  double outer;
};

// A float16 file rounds GELU's constants. The scales absorb that exactly, but for the cubic term, where one rounding
// moves the result by under 1e-5.
std::optional<ScaledGelu> as_gelu(const ir::Graph& graph, const GatedForm& form, const std::vector<GatedForm>& forms) {
  if (form.gate == kNoValue || form.x == kNoValue) return std::nullopt;
  const double slope = form.plain[1];
  if (slope == 0 || form.plain != Cubic{0, slope} || form.gated != form.plain) return std::nullopt;
  const Cubic& argument = forms[graph[form.gate].inputs[0]].plain;
  if (argument[0] != 0 || argument[1] == 0 || argument[2] != 0) return std::nullopt;

  const bool is_erf = graph[form.gate].is(Fn::Erf);
  const double inner = argument[1] * (is_erf ? std::numbers::sqrt2 : std::sqrt(std::numbers::pi / 2));
  const double cubic = is_erf ? 0 : 0.044715 * argument[1] * inner * inner;
  if (!(std::abs(argument[3] - cubic) <= 0x1p-11 * std::abs(cubic))) return std::nullopt;
  if (!(inner > 0.25 && inner < 4)) return std::nullopt;
  return ScaledGelu{is_erf ? Fn::GeluErf : Fn::GeluTanh, form.x, inner, 2 * slope / inner};
}

ir::Value scaled(ir::Builder& builder, ir::Value x, double factor) {
  return std::abs(factor - 1) < 2e-7 ? x : builder.map(Fn::Mul, {x, builder.scalar(DType::F32, factor)});
}

}  // namespace

ir::Graph recognize_gelu(const ir::Graph& graph) {
  std::vector<GatedForm> forms;
  std::vector<std::optional<ScaledGelu>> found;
  for (ir::Value value = 0; value < graph.size(); ++value) {
    forms.push_back(form_of(graph, value, forms));
    found.push_back(as_gelu(graph, forms.back(), forms));
    if (found.back() && std::abs(found.back()->inner * found.back()->outer - 1) < 1e-6) {
      forms.back() = {value, kNoValue, {0, 1}};
    }
  }
  std::vector<ir::Value> replacement;
  return rewrite(graph, [&](ir::Builder& builder, const ir::Node& node, ir::Value old) {
    const std::optional<ScaledGelu>& gelu = found[old];
    if (gelu && graph[gelu->x].type == node.type) {
      const ir::Value argument = scaled(builder, replacement[gelu->x], gelu->inner);
      replacement.push_back(scaled(builder, builder.map(gelu->fn, {argument}), gelu->outer));
    } else {
      replacement.push_back(builder.add(node.op, node.inputs, node.type));
    }
    return replacement.back();
  });
}

}  // namespace modelc::passes
