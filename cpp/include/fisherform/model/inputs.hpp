// The distribution of x: a Gaussian, a mixture of Gaussians, or the rows of a data set.
#pragma once

#include <vector>

#include "gaussian.hpp"
#include "network.hpp"

namespace fisherform {
namespace detail {

struct Component {
  double weight;
  std::shared_ptr<const GaussianData> gaussian;
};

inline void require_samples(const MatrixView& X) {
  if (X.size() == 0)
    reject("X is empty (", X.rows(), " x ", X.cols(), "): it needs at least one sample and input");
  require_finite("X", X, largest_weight);
}

inline void require_inputs(const Shape& shape, Index inputs, const char* source) {
  if (shape.inputs != inputs) {
    reject("shapes do not match: J has ", shape.inputs, " columns (inputs), but ", source, " has ", inputs,
           shape.units == inputs ? transpose_hint : "");
  }
}

}  // namespace detail

/// Immutable; copies share the checked data.
class Inputs {
 public:
  Inputs(const Gaussian& gaussian) : components_{{1.0, gaussian.data_}} {}

  static Inputs mixture(const VectorView& weights, const std::vector<Gaussian>& components) {
    using namespace detail;
    if (components.empty()) reject("components is empty: a mixture needs at least one");
    require_length("weights", weights.size(), static_cast<Index>(components.size()), "component");
    require_finite("weights", weights);
    if (weights.minCoeff() < 0)
      reject("mixture weights must not be negative, but one is ", weights.minCoeff());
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

  /// The empirical distribution of the rows of X.
  static Inputs samples(const MatrixView& X) {
    detail::require_samples(X);
    Inputs inputs;
    inputs.samples_ = std::make_shared<const Matrix<double>>(X);
    return inputs;
  }

  Index size() const { return samples_ ? samples_->cols() : components_[0].gaussian->size(); }

 private:
  friend struct detail::InputsAccess;
  Inputs() = default;
  std::vector<detail::Component> components_;
  std::shared_ptr<const Matrix<double>> samples_;
};

namespace detail {

struct InputsAccess {
  static const std::vector<Component>& components(const Inputs& inputs) { return inputs.components_; }
  static const Matrix<double>* samples(const Inputs& inputs) { return inputs.samples_.get(); }
  /// Rebuilds a Gaussian from the arrays of one that has passed its checks.
  static Gaussian checked_gaussian(const VectorView& variances, const MatrixView& covariance,
                                   const VectorView& mean) {
    auto data = std::make_shared<GaussianData>(GaussianData::Diagonal{}, variances, mean);
    data->factor = data->covariance = covariance;
    if (!factor_cholesky<double>(data->factor)) data->factor.resize(0, 0);
    return Gaussian(std::move(data));
  }
};

/// Empty for a data set.
inline const std::vector<Component>& components_of(const Inputs& inputs) {
  return InputsAccess::components(inputs);
}
/// Null unless the inputs are a data set.
inline const Matrix<double>* samples_of(const Inputs& inputs) { return InputsAccess::samples(inputs); }
/// Null unless the inputs are one Gaussian.
inline const GaussianData* single_gaussian(const Inputs& inputs) {
  return components_of(inputs).size() == 1 ? components_of(inputs)[0].gaussian.get() : nullptr;
}

inline void require_inputs(const Shape& shape, const Inputs& inputs) {
  require_inputs(shape, inputs.size(), samples_of(inputs) != nullptr ? "X" : "cov");
}

/// The overall mean and covariance. Both are taken about one sample or component, so that a constant
/// input gets exactly its value and exactly zero variance.
struct InputMoments {
  Vector<double> mean;
  Matrix<double> covariance;

  explicit InputMoments(const Inputs& inputs) {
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
};

}  // namespace detail
}  // namespace fisherform
