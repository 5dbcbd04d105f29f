#pragma once

#include "../moments/responses.hpp"
#include "sample_loss.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE Loss sample_loss(const Weights<double>& weights, const MatrixView& X, const MatrixView& y,
                                   Vector<double>* gradient) {
  const Index size = gradient != nullptr ? weights.augmented.size() : 0;
  const Matrix<double> sizes = weights.second().cwiseAbs();
  // The loss and its scale ride behind the gradient.
  const auto add = [&](const Responses<double>& responses, Index first, Vector<double>& sum) {
    const Matrix<double> outputs = responses.outputs(weights);
    const Matrix<double> residual = outputs - y.middleRows(first, outputs.rows());
    sum[size] += residual.squaredNorm() / 2;
    const Matrix<double> terms = product<double, Transposed::right>(responses.value.cwiseAbs(), sizes);
    sum[size + 1] += (residual.array().abs() * (terms.array() + residual.array().abs())).sum();
    if (gradient != nullptr) responses.backpropagate(weights, residual, sum);
  };
  const Vector<double> mean = average_over(weights, X, size + 2, add);
  if (gradient != nullptr) *gradient = mean.head(size);
  return {mean[size], 4 * epsilon<double>() * mean[size + 1]};
}

/// Σ_p residual_p·∇²f_p: the only place where the network is differentiated twice.
FISHERFORM_DEFINE Curvature sample_curvature(const Weights<double>& weights, const MatrixView& X,
                                             const MatrixView& y) {
  const Index k = weights.layout.units(), width = weights.layout.width(), height = width + y.cols();
  const auto add = [&](const Responses<double>& responses, Index first, Vector<double>& sum) {
    const Matrix<double> residual = responses.outputs(weights) - y.middleRows(first, responses.x.rows());
    const Matrix<double> bend = product<double>(residual, weights.second()).cwiseProduct(responses.curvature);
    Matrix<double> left(residual.rows(), height);
    for (Index i = 0; i < k; ++i) {
      left << bend.col(i).asDiagonal() * responses.x, responses.slope.col(i).asDiagonal() * residual;
      add_product<double, Transposed::left>(
          Eigen::Map<Matrix<double>>(&sum[i * height * width], height, width), left, responses.x);
    }
  };
  return average_over(weights, X, k * height * width, add).reshaped<Eigen::RowMajor>(k * height, width);
}

}  // namespace fisherform::detail
