// The same network on the principal axes of its input. F is the same up to that rotation of each J_i, but
// Σ is diagonal, which spares a product one matrix product in four, and the Kronecker level two in three.
#pragma once

#include "kronecker.hpp"

namespace fisherform::detail {

class PrincipalAxes {
 public:
  static bool pay(const FisherOperator<double>& fisher) {
    constexpr Index least_inputs = 48;
    const GaussianData* gaussian = single_gaussian(fisher.inputs());
    const Index n = fisher.shape().inputs;
    return gaussian != nullptr && !gaussian->diagonal() && fisher.layout().all_of_J_free() &&
           n >= least_inputs && n <= std::min(most_diagonal_inputs, 2 * fisher.layout().units()) &&
           gaussian->conditioning() < 1e6;
  }

  PrincipalAxes(const FisherOperator<double>& fisher, const Services& services) : layout_(fisher.layout()) {
    const GaussianData& gaussian = *single_gaussian(fisher.inputs());
    axes_ = gaussian.covariance;
    const Vector<double> variances = diagonalise(axes_, true, services).cwiseMax(0);
    Vector<double> mean = gaussian.mean;
    for (Index a = 0; a < mean.size(); ++a) mean[a] = axes_.row(a).dot(gaussian.mean);
    Weights<double> weights = fisher.weights();
    turn(weights.augmented, false);
    fisher_.emplace(std::move(weights), Gaussian::diagonal(variances, mean), layout_.free());
  }

  FisherOperator<double>& fisher() { return *fisher_; }

  /// Takes an augmented vector onto the axes, or back.
  void turn(Vector<double>& v, bool back) const {
    const Matrix<double> rows = layout_.first(v).leftCols(axes_.rows());
    multiply_views<double>(view_of(layout_.first(v).leftCols(axes_.rows())), view_of(rows), view_of(axes_),
                           back ? Transposed::neither : Transposed::right);
  }

 private:
  const Layout& layout_;
  Matrix<double> axes_;  // by row
  std::optional<FisherOperator<double>> fisher_;
};

}  // namespace fisherform::detail
