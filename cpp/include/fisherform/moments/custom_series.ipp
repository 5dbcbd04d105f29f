#pragma once

#include "../support/linear_algebra.hpp"
#include "../support/simd_math.hpp"
#include "custom_series.hpp"

namespace fisherform::detail {

/// A trapezoid rule for a standard normal ξ that resolves the Hermite polynomials below `terms`.
struct HermiteGrid {
  Vector<double> points;
  Matrix<double> weighted;  // row r is weight·He_r(ξ)/√r!

  explicit HermiteGrid(Index terms) {
    constexpr double reach = 13;
    const double step = pi<double>() / (std::sqrt(static_cast<double>(terms)) + 6);
    const auto half = static_cast<Index>(reach / step);
    points.resize(2 * half + 1);
    weighted.resize(terms, points.size());
    for (Index t = 0; t < points.size(); ++t) {
      points[t] = step * static_cast<double>(t - half);
      weighted(0, t) = step * std::exp(-square(points[t]) / 2) / std::sqrt(2 * pi<double>());
    }
    for (Index r = 1; r < terms; ++r) {
      const double inverse = 1 / std::sqrt(static_cast<double>(r)),
                   below = std::sqrt(static_cast<double>(r - 1));
      for (Index t = 0; t < points.size(); ++t)
        weighted(r, t) =
            (points[t] * weighted(r - 1, t) - below * weighted(std::max<Index>(r - 2, 0), t)) * inverse;
    }
  }
};

/// See CustomSeries::truncation. Energy below `negligible` does not count, nor what rounding leaves in b.
FISHERFORM_DEFINE double series_truncation(const double* b, Index terms, double negligible) {
  double whole[3]{}, tail[3]{}, noise[3]{};
  for (Index r = 0; r < terms; ++r) {
    double weight = 1;
    for (int sum = 0; sum < 3; ++sum, weight *= static_cast<double>(r)) {
      whole[sum] += weight * square(b[r]);
      if (2 * r < terms) continue;
      tail[sum] += weight * square(b[r]);
      noise[sum] += weight;
    }
  }
  double worst = 0;
  for (int sum = 0; sum < 3; ++sum) {
    const double rounding = noise[sum] * square(16 * epsilon<double>()) * whole[0];
    worst = std::max(worst, (tail[sum] - rounding) / (whole[sum] + negligible));
  }
  return worst;
}

/// Takes the coefficients for a standard deviation τ to those for σ < τ, still scaled by τ. With
/// θ = σ²/τ² − 1, the heat equation gives b_r ← Σ_l (θ/2)ˡ/l!·√((r + 2l)!/r!)·b_{r+2l}.
FISHERFORM_DEFINE void narrow_series(double* b, Index terms, double theta) {
  for (Index r = 0; r < terms; ++r) {
    double factor = 1;
    for (Index l = 1; l <= 3 && r + 2 * l < terms; ++l) {
      factor *=
          theta / static_cast<double>(2 * l) * std::sqrt(static_cast<double>((r + 2 * l - 1) * (r + 2 * l)));
      b[r] += factor * b[r + 2 * l];
    }
  }
}

FISHERFORM_DEFINE CustomSeries expand_custom(const ActivationData& activation, const VectorView& variances,
                                             const VectorView& means, Index least_terms, Index most_terms) {
  // Below this τ, rounding in the values would swamp the slope.
  constexpr double least_tau = 0x1p-9, converged = 1e-14, cut_off = 1e-6;
  const Index k = variances.size();
  CustomSeries series{{}, variances.cwiseSqrt().cwiseMax(least_tau), Vector<double>(k)};
  for (Index terms = std::max<Index>(least_terms, 64);; terms *= 2) {
    const HermiteGrid grid(terms);
    const Index count = grid.points.size();
    Matrix<double> z(k, count), values(k, count);
    for (Index i = 0; i < k; ++i) z.row(i) = (means[i] + series.tau[i] * grid.points.array()).transpose();
    activation.evaluate(z.data(), values.data(), z.size());
    series.coefficients = product<double, Transposed::right>(values, grid.weighted);
    double worst = 0;
    for (Index i = 0; i < k; ++i) {
      const double negligible = 1e-20 * (square(series.tau[i]) + square(means[i]));
      const double energy = series.coefficients.row(i).squaredNorm();
      const double edge = std::max(square(values(i, 0)), square(values(i, count - 1))) * grid.weighted(0, 0) /
                          (energy + negligible);
      if (!(edge <= cut_off && std::isfinite(energy))) {
        reject("the custom activation grows too fast to integrate for unit ", i, ", whose input has mean ",
               means[i], " and standard deviation ", std::sqrt(variances[i]),
               ": its square must fall off against the Gaussian within 13 of those. Use smaller weights");
      }
      const double tail = series_truncation(&series.coefficients(i, 0), terms, negligible);
      worst = std::max(worst, tail);
      series.truncation[i] = std::max(tail, edge);
    }
    if (worst <= converged || 2 * terms > most_terms) break;
    check_interrupt();
  }
  for (Index i = 0; i < k; ++i) {
    if (variances[i] < square(least_tau))
      narrow_series(&series.coefficients(i, 0), series.coefficients.cols(),
                    variances[i] / square(least_tau) - 1);
  }
  if (activation.report_truncation) activation.report_truncation(series.truncation.maxCoeff());
  return series;
}

}  // namespace fisherform::detail
