#pragma once

#include "base/tensor.h"

namespace modelc::cli {

// `source` with another element type, which is not F16 or BF16. Floats are rounded. An integer or a bool must be able
// to hold the value exactly, or an Error names the element.
Tensor convert_elements(const Tensor& source, DType dtype);

}  // namespace modelc::cli
