// Matrix products.
#include "onnx/operators.h"
#include "onnx/ops/formulas.h"
#include "onnx/ops/products.h"

namespace modelc::onnx {
namespace {

// Integers are scaled as floats only where the factor makes that necessary.
Expr scale_term(Expr x, double factor) { return factor == 1 ? x : (as_float(x) * factor).cast(x.dtype()); }

void lower_gemm(Call& call) {
  Expr a = call.opset() < 29 ? call.input(0, 2) : call.input(0);
  Expr b = call.input(1, 2);
  if (call.flag("transA") && a.rank() > 1) a = a.swap_last_axes();
  if (call.flag("transB")) b = b.swap_last_axes();
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  const Expr product = numpy_matmul(a, b);
  const std::optional<Expr> c = call.optional_input(2);
  if (!c || beta == 0) return call.output(scale_term(product, alpha));
  if (broadcast_shapes(product.shape(), c->shape()) != product.shape()) {
    fail("C is {}, which does not broadcast to {}", to_string(c->type()), to_string(product.shape()));
  }
  if (alpha == 1 && beta == 1) return call.output(product + *c);
  call.output((as_float(product) * alpha + as_float(*c) * beta).cast(product.dtype()));
}

}  // namespace

Expr numpy_matmul(Expr a, Expr b) {
  if (a.rank() == 0 || b.rank() == 0) fail("a matrix product cannot take a scalar");
  Expr product = matmul(a.rank() == 1 ? a.unsqueeze(0) : a, b.rank() == 1 ? b.unsqueeze(1) : b);
  if (a.rank() == 1) product = product.squeeze(product.axis(-2));
  if (b.rank() == 1) product = product.squeeze(product.axis(-1));
  return product;
}

Family matrix_operators() {
  return {
      {"Gemm", 7, lower_gemm},
      {"MatMul", 1, [](Call& call) { call.output(numpy_matmul(call.input(0), call.input(1))); }},
  };
}

}  // namespace modelc::onnx
