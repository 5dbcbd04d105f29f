#include <fisherform/operator/operator.ipp>

template class fisherform::detail::FisherOperator<double>;
