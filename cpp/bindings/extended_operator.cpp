// The operator and the dense algebra in extended precision, apart from the solvers that call them.
#include <fisherform/kernels.hpp>
#include <fisherform/operator/operator.ipp>
#include <fisherform/support/extended_scalar.hpp>
#include <fisherform/support/linear_algebra.ipp>

// Products and updates are in double only: a specialisation that is never defined leaves them out.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FISHERFORM_INSTANTIATE(T)                                                     \
  template <>                                                                         \
  void FisherOperator<T>::apply(const Vector<T>&, Vector<T>&, Projection);            \
  template <>                                                                         \
  void FisherOperator<T>::update(const VectorView&);                                  \
  template class FisherOperator<T>;                                                   \
  template void multiply_views<T>(View<T>, View<const T>, View<const T>, Transposed); \
  template Kernels<T> make_kernels<T>();                                              \
  template bool factor_cholesky<T>(MatrixRef<T>);                                     \
  template void solve_cholesky<T>(const ConstMatrixRef<T>&, MatrixRef<T>, Inverse);   \
  template T cholesky_logdet(const Matrix<T>&);                                       \
  template T scaled_inverse_norm(const Matrix<T>&, const Vector<T>&)
// NOLINTEND(bugprone-macro-parentheses)

namespace fisherform::detail {

FISHERFORM_INSTANTIATE(Extended<32>);
FISHERFORM_INSTANTIATE(Extended<100>);

}  // namespace fisherform::detail
