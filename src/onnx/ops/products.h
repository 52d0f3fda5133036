// Matrix products and convolutions in ONNX's layouts, for the float operators and the quantised ones.
#pragma once

#include "onnx/call.h"

namespace modelc::onnx {

// NumPy's matmul: an operand of rank 1 is a vector.
Expr numpy_matmul(Expr a, Expr b);

// x [N, C, ...] with weights [O, C / group, ...] and an optional bias [O], as the attributes of `call` describe.
Expr convolve(Call& call, Expr x, Expr weights, std::optional<Expr> bias);

}  // namespace modelc::onnx
