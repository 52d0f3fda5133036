#pragma once

#include "base/dtype.h"

namespace modelc::onnx {

// The type for a TensorProto.DataType. Throws Error, naming the type, if modelc has none for it.
DType element_type(int64_t code);

}  // namespace modelc::onnx
