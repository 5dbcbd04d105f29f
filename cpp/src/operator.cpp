#include <fisherform/moments/custom_series.ipp>
#include <fisherform/moments/lemma.ipp>
#include <fisherform/operator/operator.ipp>

namespace fisherform {

template class Lemma<float>;
template class Lemma<double>;
template class Lemma<long double>;
template void detail::multiply_by_covariance<double>(const GaussianData&, MatrixRef<double>,
                                                     const ConstMatrixRef<double>&);
template class detail::Units<double>;
template class detail::FisherOperator<double>;

}  // namespace fisherform
