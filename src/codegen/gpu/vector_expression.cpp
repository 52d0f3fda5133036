#include "codegen/gpu/vector_expression.h"

#include <algorithm>

#include "base/error.h"
#include "codegen/gpu/early_addresses.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

// Two blocks on a multiprocessor leave a thread 128 registers, of which the kernel's own work needs most.
constexpr int64_t kMostEarlyRegisters = 40;

constexpr std::string_view kEachElement = R"(
EACH($width) {
  $body
}
)";

bool has_vector_access(DType stored) {
  return stored == DType::F32 || stored == DType::F16 || stored == DType::U8 || stored == DType::Bool;
}

// Whether a thread knows `position` from its start: it names no variable of a loop or of a Gather.
bool is_known_at_start(const Index& position) {
  return std::ranges::all_of(position.variables(),
                             [](const std::string& name) { return name == kBlock || name == kThread; });
}

bool is_run_of(const Index& position, int64_t width) {
  return width == 1 ||
         (position.stride_of(kElement) == 1 && (position.substitute(kElement, 0) % width).as_constant() == 0);
}

const char* quick_function(ir::Fn fn, Precision precision) {
  if (fn == ir::Fn::Sigmoid) return "sigmoid";
  if (fn == ir::Fn::GeluTanh) return "gelu_tanh";
  return fn == ir::Fn::GeluErf && precision == Precision::Fp16 ? "gelu_erf" : nullptr;
}

}  // namespace

bool is_whole_vector(const Signature& signature, const Pointer& pointer, const Index& position, int64_t width) {
  const auto is_misaligned = [&](const Parameter& parameter) {
    return parameter.pointer.name == pointer.name && parameter.argument.offset % (width * size_of(pointer.dtype)) != 0;
  };
  return has_vector_access(pointer.dtype) && is_run_of(position, width) &&
         std::ranges::none_of(signature.parameters(), is_misaligned);
}

std::string VecPrinter::result(const Index& position) {
  return element(scope().kernel.root, unflatten(position, scope().root().type.shape));
}

std::string VecPrinter::write(const Coordinates& at, const Shape& shape) {
  if (shape != scope().root().type.shape) return write(flatten(at, shape));
  return store(flatten(at, shape), element(scope().kernel.root, at));
}

std::string VecPrinter::write(const Index& position) { return store(position, result(position)); }

std::string VecPrinter::store(const Index& position, const std::string& vector) {
  std::string text = statements();
  const Index address = root_address(scope(), position, text);
  const Pointer out = context_.signature.pointer_to(scope().kernel.root);
  if (is_whole_vector(context_.signature, out, address, lanes())) {
    return text + fmt::format("store({} + ({}), {});\n", out.name, address.substitute(kElement, 0).text(), vector);
  }
  count_scattered_access();
  return text + fmt::format("EACH({}) {};\n", lanes(), store_element(out, address, vector + "[el]"));
}

std::string VecPrinter::variable_type(DType dtype) const {
  return fmt::format("vec<{}, {}>", type_name(dtype), lanes());
}

std::string VecPrinter::constant(const Tensor& number) {
  return fmt::format("splat<{}>({})", lanes(), literal(number));
}

bool VecPrinter::is_aligned_run(const Index& index) const { return is_run_of(index, lanes()); }

std::optional<std::string> VecPrinter::load_together(const Access& access) {
  if (!is_whole_vector(context_.signature, access.pointer, access.position, lanes())) return std::nullopt;
  return define(access.dtype(), load_run(access, lanes()));
}

std::string VecPrinter::load_shared(const Access& access) {
  if (!has_vector_access(access.pointer.dtype)) return load_apart(access);
  return define(access.dtype(), fmt::format("splat<{}>({}[0])", lanes(), load_run(access, 1)));
}

std::string VecPrinter::load_apart(const Access& access) {
  return define_each(access.dtype(), {"", load_element(context_.signature, access.pointer, access.position)});
}

// An expression for `count` elements from the first lane's on. They are fetched at the thread's start if they can be.
std::string VecPrinter::load_run(const Access& access, int64_t count) {
  const Index first = access.position.substitute(kElement, 0);
  const std::string address = fmt::format("{} + ({})", access.pointer.name, first.text());
  const int64_t bytes = count * size_of(access.pointer.dtype);
  const std::string fetch = fmt::format("fetch<{}>({})", bytes, address);
  EarlyLoads& early = context_.early;
  if (!early.names.contains(fetch)) {
    if (is_in_branch() || !is_known_at_start(first) || early.registers >= kMostEarlyRegisters) {
      return fmt::format("load<{}>({})", count, address);
    }
    const std::string& name = early.names[fetch] = context_.signature.fresh_name("early");
    (access.is_constant ? early.constants : early.values) += fmt::format("const auto {} = {};\n", name, fetch);
    early.registers += ceil_div(bytes, 4);
    if (!access.is_constant) prepare_address(context_, access.pointer, first);
  }
  return fmt::format("unpack<{}>({}, {})", count, access.pointer.name, early.names[fetch]);
}

std::optional<std::string> VecPrinter::map_together(const ir::Node& map, const Coordinates& at) {
  const ir::Fn fn = map.as<ir::Map>()->fn;
  const DType from = context_.graph()[map.inputs.back()].type.dtype;
  std::vector<std::string> operands = map_operands(map, at);
  for (std::string& operand : operands) operand += "[el]";
  const char* const quick = from == DType::F32 ? quick_function(fn, context_.precision) : nullptr;
  return define_each(map.type.dtype, {"", quick != nullptr ? fmt::format("{}({})", quick, operands[0])
                                                           : map_expression(fn, operands, from, map.type.dtype)});
}

// Every Map goes together, so no lane needs the anchor for itself.
std::string VecPrinter::compute_apart(DType dtype, const Coordinates& at, const PrintLane& print_lane) {
  return define_each(dtype, print_lane(at, ""));
}

std::string VecPrinter::define_each(DType dtype, const Lane& lane) {
  std::string name = context_.signature.fresh_name("v");
  const std::string assignment = fmt::format("{}[el] = {};\n", name, lane.element);
  emit(fmt::format("{} {};\n", variable_type(dtype), name));
  emit(lane.statements.empty() ? fmt::format("EACH({}) {}", lanes(), assignment)
                               : fill(kEachElement, {{"width", lanes()}, {"body", lane.statements + assignment}}));
  return name;
}

}  // namespace modelc::codegen::gpu
