#pragma once

#include "../support/linear_algebra.hpp"
#include "scales.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE double power_of_two_near(double size) {
  return size > 0 ? std::exp2(std::round(std::log2(std::clamp(size, 1e-100, 1e100)))) : 1;
}

FISHERFORM_DEFINE Vector<double> input_scales(const Inputs& inputs) {
  Vector<double> scales = Vector<double>::Zero(inputs.size());
  if (const Matrix<double>* X = samples_of(inputs)) {
    for (Index t = 0; t < X->rows(); ++t) scales += X->row(t).cwiseAbs2() / static_cast<double>(X->rows());
  }
  for (const auto& [share, gaussian] : components_of(inputs)) {
    scales += share * gaussian->variances;
    if (!gaussian->centred()) scales += share * gaussian->mean.cwiseAbs2();
  }
  // Inputs of nearly unit size are left alone.
  for (double& scale : scales) scale = scale > 0.25 && scale < 4 ? 1 : power_of_two_near(std::sqrt(scale));
  return scales;
}

FISHERFORM_DEFINE Inputs rescaled(const Inputs& inputs, const Vector<double>& scales) {
  if (scales.isOnes(0)) return inputs;
  const Vector<double> inverse = scales.cwiseInverse();
  if (const Matrix<double>* X = samples_of(inputs))
    return Inputs::samples(Matrix<double>(*X * inverse.asDiagonal()));
  std::vector<Gaussian> components;
  Vector<double> shares(components_of(inputs).size());
  for (const auto& [share, gaussian] : components_of(inputs)) {
    shares[static_cast<Index>(components.size())] = share;
    Vector<double> mean = gaussian->mean;
    if (!gaussian->centred()) mean.array() *= inverse.array();
    if (gaussian->diagonal()) {
      components.push_back(Gaussian::diagonal(gaussian->variances.cwiseProduct(inverse.cwiseAbs2()), mean));
    } else {
      components.emplace_back(
          Matrix<double>(inverse.asDiagonal() * gaussian->covariance * inverse.asDiagonal()), mean);
    }
  }
  return Inputs::mixture(shares, components);
}

FISHERFORM_DEFINE Vector<double> weight_units(const Layout& layout, const Vector<double>& inputs,
                                              double output) {
  Vector<double> units = Vector<double>::Ones(layout.augmented_size());
  for (Index i = 0; i < layout.units(); ++i)
    units.segment(i * layout.width(), inputs.size()) = inputs.cwiseInverse();
  layout.second(units).setConstant(output);
  return units;
}

FISHERFORM_DEFINE double output_scale(const Weights<double>& weights, double loss) {
  const Index k = weights.shape().units;
  return power_of_two_near(
      std::sqrt(2 * loss + weights.second().leftCols(k).squaredNorm() / static_cast<double>(k)));
}

FISHERFORM_DEFINE Vector<double> hidden_sizes(const Layout& layout, const Vector<double>& augmented,
                                              const Inputs& inputs) {
  const Index k = layout.shape().units, n = inputs.size();
  const auto J = layout.first(augmented).topLeftCorner(k, n);
  const auto bias = [&](Index i) { return layout.shape().bias ? layout.first(augmented)(i, n) : 0.0; };
  Vector<double> power = Vector<double>::Zero(k);
  if (const Matrix<double>* X = samples_of(inputs)) {
    constexpr Index block = 1024;
    for (Index first = 0; first < X->rows(); first += block) {
      const Matrix<double> h =
          product<double, Transposed::right>(J, X->middleRows(first, std::min(block, X->rows() - first)));
      for (Index i = 0; i < k; ++i) power[i] += (h.row(i).array() + bias(i)).square().sum();
      check_interrupt();
    }
    power /= static_cast<double>(X->rows());
  }
  for (const auto& [share, gaussian] : components_of(inputs)) {
    const Matrix<double> s = gaussian->diagonal() ? Matrix<double>(J * gaussian->variances.asDiagonal())
                                                  : product<double>(J, gaussian->covariance);
    for (Index i = 0; i < k; ++i) {
      const double mean = bias(i) + (gaussian->centred() ? 0 : J.row(i).dot(gaussian->mean));
      power[i] += share * (std::max(s.row(i).dot(J.row(i)), 0.0) + square(mean));
    }
  }
  return power.cwiseSqrt();
}

}  // namespace fisherform::detail
