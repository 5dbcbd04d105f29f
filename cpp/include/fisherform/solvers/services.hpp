// Large symmetric eigenproblems, which a host with LAPACK and ARPACK does best. Each may be null.
#pragma once

#include <functional>

#include "../support/types.hpp"

namespace fisherform::detail {

struct Services {
  /// Writes the ascending eigenvalues and, if asked, replaces the matrix by the eigenvectors, one after
  /// another.
  void (*diagonalise)(double* matrix, Index size, double* values, bool vectors) = nullptr;

  using Product = std::function<void(const double* v, double* out)>;
  /// Writes the `count` largest eigenvalues, ascending, and their vectors, one after another.
  void (*largest_eigenpairs)(const Product& product, Index size, double trace, Index count, double* values,
                             double* vectors) = nullptr;
};

}  // namespace fisherform::detail
