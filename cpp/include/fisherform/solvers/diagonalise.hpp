// The symmetric eigenproblem in one working precision.
#pragma once

#include "../support/kernels.hpp"
#include "services.hpp"

namespace fisherform::detail {

/// Returns the ascending eigenvalues. If `vectors` is set, the rows of `matrix` become the eigenvectors.
template <class T>
Vector<T> diagonalise(Matrix<T>& matrix, bool vectors, [[maybe_unused]] const Services& services = {}) {
  constexpr Index large = 200;
  Vector<T> values(matrix.rows());
  if constexpr (std::is_same_v<T, double>) {
    if (services.diagonalise != nullptr && matrix.rows() > large) {
      services.diagonalise(matrix.data(), matrix.rows(), values.data(), vectors);
      return values;
    }
  }
  if (!kernels<T>().diagonalise(view_of(matrix), values.data(), vectors))
    throw std::runtime_error("the symmetric eigensolver did not converge");
  return values;
}

}  // namespace fisherform::detail
