#pragma once

#include <map>
#include <string>
#include <vector>

#include "codegen/plan/schedule.h"
#include "codegen/plan/shapes.h"
#include "codegen/plan/weights.h"
#include "codegen/print/image_reads.h"

namespace modelc::codegen {

// A pointer that printed code may use.
struct Pointer {
  std::string name;
  DType dtype = DType::F32;  // as stored
  int64_t image_width = 0;   // if not 0, this is an OpenCL image with lines of so many texels of four elements
};

struct Parameter {
  Pointer pointer;
  bool written = false;
  artifact::Argument argument;
  Shape mapped{};  // rows and columns, if the pointer is to the map of an artifact::MappedMatrix
};

// The parameters and local names of one printed function. They are numbered in order of first use and never hold a
// model's names, so groups that do the same work print the same text and are built once.
class Signature {
 public:
  Signature(const Fusion& fusion, const Schedule& schedule, Weights& weights, const Group& group)
      : fusion_(fusion), schedule_(schedule), weights_(weights), result_(group.back().root) {}

  const Fusion& fusion() const { return fusion_; }
  const ir::Graph& graph() const { return *fusion_.graph; }
  const std::vector<Parameter>& parameters() const { return parameters_; }

  // Where a stored value or a constant is, dense and row-major.
  Pointer pointer_to(ir::Value value);

  // The name of a pointer to the map of a temporary of halves, as a matrix with so many columns.
  std::string map_of(ir::Value value, int64_t columns);

  // Of a stored value, which this does not make a parameter.
  DType stored_type(ir::Value value) const { return schedule_.locations.at(value).dtype; }

  // The constant `value` in an arrangement of a template's own, of `elements` elements, which `layout` must identify.
  Pointer packed(ir::Value value, const std::string& layout, DType dtype, int64_t elements, Weights::Fill fill);

  // `prefix` and a number. It must not be i, u or f, which would spell the names of types.
  std::string fresh_name(std::string_view prefix) { return std::string(prefix) + std::to_string(names_++); }

  // For memory that the target has placed by itself.
  Pointer add_parameter(const Location& location, bool written);

  ImageReadCounter& image_reads() { return image_reads_; }

 private:
  const Fusion& fusion_;
  const Schedule& schedule_;
  Weights& weights_;
  ir::Value result_;
  std::map<ir::Value, Pointer> pointers_;
  std::vector<Parameter> parameters_;
  int names_ = 0;
  ImageReadCounter image_reads_;
};

// For planning, which may print a candidate to count what it would cost, and must leave no trace in the real function.
struct TrialSignature {
  TrialSignature(const Fusion& fusion, const Schedule& schedule, const Group& group)
      : signature(fusion, schedule, weights, group) {}
  TrialSignature(const TrialSignature&) = delete;

  Weights weights;
  Signature signature;
};

// The kernel being printed, and the function that it is printed into.
struct KernelScope {
  Signature& signature;
  const Kernel& kernel;

  const ir::Graph& graph() const { return signature.graph(); }
  const ir::Node& root() const { return graph()[kernel.root]; }
  const ir::Node& anchor() const { return graph()[kernel.anchor.value()]; }
  const Shape& operand_shape(size_t position) const { return graph()[anchor().inputs[position]].type.shape; }
  Product product() const { return Product::of(graph(), anchor()); }
  Reduction reduction() const { return Reduction::of(graph(), anchor()); }
  Window window_down() const { return Window::down(graph(), anchor()); }
  Window window_across() const { return Window::across(graph(), anchor()); }
};

}  // namespace modelc::codegen
