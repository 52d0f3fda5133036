// Prints reads and epilogues for `width` elements at once. Positions name the element through element_index(width).
#pragma once

#include <string>

#include "codegen/gpu/kernel.h"
#include "codegen/print/vector_printer.h"

namespace modelc::codegen::gpu {

class VecPrinter : public VectorPrinter {
 public:
  // `anchor_vector` names the anchor's elements, if an epilogue is to be printed. element() gives a `vec`.
  VecPrinter(const Context& context, const Kernel& kernel, int64_t width, std::string anchor_vector = "")
      : VectorPrinter({context.signature, kernel}, width, std::move(anchor_vector)), context_(context) {}

  // The root's elements at that position in it.
  std::string result(const Index& position);

  // All statements so far, and then those that store the root's elements. They are at `at` of `shape`, which has as
  // many elements as the root.
  std::string write(const Coordinates& at, const Shape& shape);
  std::string write(const Index& position);

  // The same for elements that `vector` holds already.
  std::string store(const Index& position, const std::string& vector);

  // A name for the elements at `position`, which are weights of a template's own.
  std::string load_weights(const Pointer& pointer, const Index& position) {
    return load_lanes({pointer, position, true});
  }

 private:
  std::string variable_type(DType dtype) const override;
  std::string constant(const Tensor& number) override;
  bool is_shared(const Index& index) const override { return !index.depends_on(kElement); }
  bool is_aligned_run(const Index& index) const override;
  std::optional<std::string> load_together(const Access& access) override;
  std::string load_shared(const Access& access) override;
  std::string load_apart(const Access& access) override;
  std::optional<std::string> map_together(const ir::Node& map, const Coordinates& at) override;
  std::string compute_apart(DType dtype, const Coordinates& at, const PrintLane& print_lane) override;

  std::string load_run(const Access& access, int64_t count);
  std::string define_each(DType dtype, const Lane& lane);

  const Context& context_;
};

// Whether the `width` elements at `position` are adjacent, and aligned as a vector.
bool is_whole_vector(const Signature& signature, const Pointer& pointer, const Index& position, int64_t width);

}  // namespace modelc::codegen::gpu
