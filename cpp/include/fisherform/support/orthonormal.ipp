#pragma once

#include "linear_algebra.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE bool orthonormalise(Eigen::Ref<Vector<double>> vector, const ConstMatrixRef<double>& basis,
                                      double tolerance) {
  const double original = vector.norm();
  // The second pass removes what rounding left of the first.
  for (int pass = 0; pass < 2; ++pass) {
    for (Index r = 0; r < basis.rows(); ++r) vector -= basis.row(r).dot(vector) * basis.row(r).transpose();
  }
  const double left = vector.norm();
  vector *= left > tolerance * original ? 1 / left : 0;
  return left > tolerance * original;
}

}  // namespace fisherform::detail
