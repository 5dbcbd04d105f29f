#pragma once

#include <iomanip>

#include "../support/linear_algebra.hpp"
#include "../support/memory.hpp"
#include "checks.hpp"
#include "inputs.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

inline void require_samples(const MatrixView& X) {
  if (X.size() == 0)
    reject("X is empty (", X.rows(), " x ", X.cols(), "): it needs at least one sample and input");
  require_finite("X", X, largest_weight);
}

FISHERFORM_DEFINE void require_inputs(const Shape& shape, Index inputs, const char* source) {
  if (shape.inputs != inputs) {
    reject("shapes do not match: J has ", shape.inputs, " columns (inputs), but ", source, " has ", inputs,
           shape.units == inputs ? transpose_hint : "");
  }
}

FISHERFORM_DEFINE InputMoments::InputMoments(const Inputs& inputs) {
  const Index n = inputs.size();
  require_memory("the covariance", n, n, 2 * sizeof(double), "use fewer inputs");
  covariance.setZero(n, n);
  Matrix<double> points;
  Vector<double> shares;
  if (const auto* samples = samples_of(inputs)) {
    points = *samples;
    shares.setConstant(points.rows(), 1 / static_cast<double>(points.rows()));
  } else {
    shares.resize(static_cast<Index>(components_of(inputs).size()));
    points.setZero(shares.size(), n);
    for (Index c = 0; c < shares.size(); ++c) {
      const auto& [weight, gaussian] = components_of(inputs)[c];
      shares[c] = weight;
      if (!gaussian->centred()) points.row(c) = gaussian->mean;
      covariance += weight * gaussian->dense();
    }
  }
  mean = points.row(0);
  points.rowwise() -= mean.transpose();
  const Matrix<double> shift = product<double>(shares.transpose(), points);
  mean += shift.row(0).transpose();
  points = shares.cwiseSqrt().asDiagonal() * (points.rowwise() - shift.row(0));
  covariance += product<double, Transposed::left>(points, points);
  mirror_lower<double>(covariance);
}

}  // namespace detail

FISHERFORM_DEFINE Inputs Inputs::mixture(const VectorView& weights, const std::vector<Gaussian>& components) {
  using namespace detail;
  if (components.empty()) reject("components is empty: a mixture needs at least one");
  require_length("weights", weights.size(), static_cast<Index>(components.size()), "component");
  require_finite("weights", weights);
  if (weights.minCoeff() < 0) reject("mixture weights must not be negative, but one is ", weights.minCoeff());
  constexpr double single_precision_rounding = 1e-6;
  if (std::abs(weights.sum() - 1) > single_precision_rounding) {
    reject("mixture weights must sum to 1, but sum to ", std::setprecision(9), weights.sum());
  }
  Inputs inputs;
  for (Index c = 0; c < weights.size(); ++c) {
    if (components[c].size() != components[0].size()) {
      reject("components differ in dimension: component ", c, " has ", components[c].size(),
             " inputs, but component 0 has ", components[0].size());
    }
    if (weights[c] > 0) inputs.components_.push_back({weights[c] / weights.sum(), components[c].data_});
  }
  return inputs;
}

FISHERFORM_DEFINE Inputs Inputs::samples(const MatrixView& X) {
  detail::require_samples(X);
  Inputs inputs;
  inputs.samples_ = std::make_shared<const Matrix<double>>(X);
  return inputs;
}

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
