// Amari, Park and Fukumizu (2000): keep the inverse of the running estimate G ← (1 − ε)·G + ε·∇f∇fᵀ.
// Their update is the first order in ε of the Woodbury identity. The whole identity is used here,
// since it costs the same and keeps the inverse positive definite.
#pragma once

#include "../../support/linear_algebra.hpp"
#include "../optimizer.hpp"

namespace fisherform::detail {

class AdaptiveNaturalGradient final : public Optimizer {
 public:
  /// `rate` is ε for one example. An empty `inverse` starts from the identity.
  AdaptiveNaturalGradient(const Learner& learner, std::optional<double> rate, const MatrixView& inverse) {
    const Index size = learner.free.size();
    require_memory("the running inverse", size, size, 3 * sizeof(double),
                   "use NaturalGradient, which needs no such matrix");
    if (inverse.size() > 0 && (inverse.rows() != size || inverse.cols() != size))
      reject("the saved running inverse has the wrong size");
    inverse_ = inverse.size() > 0 ? Matrix<double>(inverse) : Matrix<double>::Identity(size, size);
    // G must remember several times as many examples as it has rows.
    const double per_example = rate.value_or(1 / (100 + 10 * static_cast<double>(size)));
    kept_ = std::max(std::pow(1 - per_example, static_cast<double>(learner.batch_size)), epsilon<double>());
  }

  bool step(Learner& learner, Random& random, Vector<double>& next) override {
    const InterruptScope whole_step(nullptr);  // the inverse must stay in step with the weights
    const Batch batch = learner.examples.draw(random, learner.batch_size);
    Matrix<double> residuals;
    const Matrix<double> gradients = jacobian(learner.weights, learner.free, batch.X, &residuals);
    residuals -= batch.y;
    residuals.resize(1, gradients.rows());  // keeps the entries
    const auto count = static_cast<double>(learner.batch_size);
    const double ridge = kept_ * count / (1 - kept_);
    const Matrix<double> images = product<double>(gradients, inverse_);
    Matrix<double> small = product<double, Transposed::right>(images, gradients);
    small.diagonal().array() += ridge;
    if (!factor_cholesky<double>(small)) return false;
    Matrix<double> gains = images.transpose();
    solve_cholesky<double>(small, gains);
    const Index tile = product_tile<double> / 2, size = inverse_.rows();
    parallel_for(
        blocks_of(size, tile), threads_for(static_cast<double>(inverse_.size())), [&](Index task, int) {
          const Index row = task * tile, height = std::min(tile, size - row);
          auto strip = inverse_.block(row, 0, height, row + height);
          add_product<double>(strip, gains.middleRows(row, height), images.leftCols(row + height), -1.0);
          strip /= kept_;
        });
    mirror_lower<double>(inverse_);
    // The new inverse times the gradients is the gains, scaled.
    const Matrix<double> direction = product<double, Transposed::right>(residuals, gains);
    learner.free.scatter(direction.row(0).transpose(), next);
    next = learner.weights.augmented - learner.learning_rate / (1 - kept_) * next;
    return true;
  }

  Matrix<double> state() const override { return inverse_; }

 private:
  Matrix<double> inverse_;
  double kept_ = 0;  // the share of G that one step keeps
};

FISHERFORM_DEFINE Rule adaptive_natural_gradient(std::optional<double> rate, const MatrixView& inverse) {
  return [rate, state = Matrix<double>(inverse)](const Learner& learner) {
    return std::make_unique<AdaptiveNaturalGradient>(learner, rate, state);
  };
}

}  // namespace fisherform::detail
