// The distribution of x: a Gaussian, a mixture of Gaussians, or the rows of a data set.
#pragma once

#include <vector>

#include "gaussian.hpp"
#include "network.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

struct Component {
  double weight;
  std::shared_ptr<const GaussianData> gaussian;
};

void require_inputs(const Shape& shape, Index inputs, const char* source);

}  // namespace detail

/// Immutable; copies share the checked data.
class Inputs {
 public:
  Inputs(const Gaussian& gaussian) : components_{{1.0, gaussian.data_}} {}

  static Inputs mixture(const VectorView& weights, const std::vector<Gaussian>& components);

  /// The empirical distribution of the rows of X.
  static Inputs samples(const MatrixView& X);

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

  explicit InputMoments(const Inputs& inputs);
};

}  // namespace detail
}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
