// The Hermite series of a function that is known only by its values: one call on a trapezoid grid for
// each unit, and one matrix product.
#pragma once

#include "../activations/activation.hpp"
#include "../support/types.hpp"

namespace fisherform::detail {

/// One unit to a row or entry. See UnitArrays::coefficients.
struct CustomSeries {
  Matrix<double> coefficients;
  Vector<double> tau;
  /// The largest relative change in E φ², E φ′² and E φ′²ξ² from half of the terms to all of them.
  Vector<double> truncation;
};

/// Doubles the number of terms until the truncation error is at rounding level, or up to `most_terms`.
CustomSeries expand_custom(const ActivationData& activation, const VectorView& variances,
                           const VectorView& means, Index least_terms, Index most_terms);

}  // namespace fisherform::detail
