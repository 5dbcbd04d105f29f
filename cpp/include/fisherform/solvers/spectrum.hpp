// Eigenvalues in one working precision, with an error estimate.
#pragma once

#include "../operator/precision.hpp"
#include "split.hpp"

namespace fisherform::detail {

/// A faster solver for large matrices than Eigen's. It writes ascending eigenvalues and, if asked,
/// replaces the matrix by the eigenvectors, one after another.
using EigenSolverHook = void (*)(double* matrix, Index size, double* values, bool vectors);

/// Returns the ascending eigenvalues. If `vectors` is set, the rows of `matrix` become the eigenvectors.
template <class T>
Vector<T> diagonalise(Matrix<T>& matrix, bool vectors, [[maybe_unused]] EigenSolverHook hook = nullptr) {
  constexpr Index large = 200;
  if constexpr (std::is_same_v<T, double>) {
    if (hook != nullptr && matrix.rows() > large) {
      Vector<double> values(matrix.rows());
      hook(matrix.data(), matrix.rows(), values.data(), vectors);
      return values;
    }
  }
  Vector<T> values(matrix.rows());
  if (!kernels<T>().diagonalise(view_of(matrix), values.data(), vectors))
    throw std::runtime_error("the symmetric eigensolver did not converge");
  return values;
}

/// The relative error of the eigenvalue `smallest`, when each is off by about epsilon·largest.
template <class T>
double eigenvalue_error(const T& smallest, const T& largest, double growth) {
  return smallest > 0 ? 2 * growth * static_cast<double>(T(epsilon<T>() * largest / smallest)) : unresolved;
}

template <class T>
PlainSpectrum spectrum_of(FisherOperator<T>& fisher, const SpectrumRequest& request,
                          EigenSolverHook hook = nullptr) {
  const Index size = fisher.size();
  Vector<T> values(size);
  PlainSpectrum result{std::vector<double>(request.count), {}, 0};
  const auto dense_spectrum = [&](FisherOperator<T>& part) {
    require_dense_fits(part.size(), (request.vectors ? 3 : 2) * sizeof(T));
    Matrix<T> matrix = part.dense();
    values.head(part.size()) = diagonalise(matrix, request.vectors, hook);
    if (!request.vectors) return;
    result.vectors.resize(request.count * size);
    Eigen::Map<Matrix<double>>(result.vectors.data(), request.count, size) =
        matrix.bottomRows(request.count).template cast<double>();
  };
  if (!request.vectors && splits(fisher, true)) {
    Split<T> split(fisher);
    dense_spectrum(split.parallel);
    values.tail(size - split.parallel.size()) =
        diagonalise(split.gains, false, hook).replicate(split.copies, 1);
    std::sort(values.data(), values.data() + size);
  } else {
    dense_spectrum(fisher);
  }
  const Index first = size - request.count, first_nonzero = std::max(first, request.nullity);
  for (Index i = first_nonzero; i < size; ++i)
    result.values[i - first] = std::max(0.0, static_cast<double>(values[i]));
  if (first_nonzero < size)
    result.error = eigenvalue_error(values[first_nonzero], values[size - 1], fisher.rounding_growth());
  return result;
}

}  // namespace fisherform::detail
