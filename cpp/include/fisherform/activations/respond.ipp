#pragma once

#include <cmath>

#include "respond.hpp"

namespace fisherform::detail {

/// Five-point differences, from one call of the function. The step balances an error of step⁴ against
/// rounding of ε/step. It is a power of two, so that the points are evenly spaced.
FISHERFORM_DEFINE void respond_custom(const ActivationData& data, const double* h, Index count, double* value,
                                      double* slope, double* curvature) {
  if (count == 0) return;
  const auto step_at = [](double z) {
    return std::ldexp(1.0, std::ilogb(std::max(std::abs(z) / 8, 1.0)) - 10);
  };
  std::vector<double> points(5 * count), values(5 * count);
  for (Index at = 0; at < count; ++at) {
    for (int offset = -2; offset <= 2; ++offset)
      points[5 * at + 2 + offset] = h[at] + offset * step_at(h[at]);
  }
  data.evaluate(points.data(), values.data(), 5 * count);
  for (Index at = 0; at < count; ++at) {
    const double* const f = &values[5 * at + 2];
    const double step = step_at(points[5 * at + 2]);
    value[at] = f[0];
    slope[at] = (8 * (f[1] - f[-1]) - (f[2] - f[-2])) / (12 * step);
    if (curvature != nullptr)
      curvature[at] = (16 * (f[1] + f[-1] - 2 * f[0]) - (f[2] + f[-2] - 2 * f[0])) / (12 * step * step);
  }
}

}  // namespace fisherform::detail
