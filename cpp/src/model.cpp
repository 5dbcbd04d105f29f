#include <fisherform/model/model.ipp>
#include <fisherform/support/support.ipp>

namespace fisherform::detail {

template void multiply_views(View<double>, View<const double>, View<const double>, Transposed);
template void mirror_lower<double>(MatrixRef<double>);
template bool factor_cholesky<double>(MatrixRef<double>);
template void solve_cholesky<double>(const ConstMatrixRef<double>&, MatrixRef<double>, Inverse);
template double cholesky_logdet(const Matrix<double>&);
template double scaled_inverse_norm(const Matrix<double>&, const Vector<double>&);
template double scaled_inverse_norm(const Matrix<double>&);
template struct PivotedCholesky<double>;

}  // namespace fisherform::detail
