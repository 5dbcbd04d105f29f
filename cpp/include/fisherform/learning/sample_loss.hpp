// The mean of ½‖y − f(x)‖² over samples, and its derivatives.
#pragma once

#include "../moments/responses.hpp"
#include "population.hpp"

namespace fisherform::detail {

/// `gradient` is augmented, or null.
inline Loss sample_loss(const Weights<double>& weights, const MatrixView& X, const MatrixView& y,
                        Vector<double>* gradient) {
  const Index size = gradient != nullptr ? weights.augmented.size() : 0;
  // The loss and its scale ride behind the gradient.
  const auto add = [&](const Responses<double>& responses, Index first, Vector<double>& sum) {
    const Matrix<double> outputs = responses.outputs(weights);
    const Matrix<double> residual = outputs - y.middleRows(first, outputs.rows());
    sum[size] += residual.squaredNorm() / 2;
    sum[size + 1] += (residual.array().abs() * (outputs.array().abs() + residual.array().abs())).sum();
    if (gradient != nullptr) responses.backpropagate(weights, residual, sum);
  };
  const Vector<double> mean = average_over(weights, X, size + 2, add);
  if (gradient != nullptr) *gradient = mean.head(size);
  return {mean[size], 4 * epsilon<double>() * mean[size + 1]};
}

inline Curvature sample_curvature(const Weights<double>& weights, const MatrixView& X, const MatrixView& y) {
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

/// For vectors so short that setting up Eigen's dot product would take longer than the sum.
FISHERFORM_INLINE double dot(const double* left, const double* right, Index count) {
  double sum = 0;
  Index at = 0;
  if (count >= 2 * double_lanes) {
    DoublePack sums{};
    for (; at + double_lanes <= count; at += double_lanes) sums += load(left + at) * load(right + at);
    sum = sum_of_lanes<double>(sums);
  }
  for (; at < count; ++at) sum = multiply_add(left[at], right[at], sum);
  return sum;
}

/// The network at one sample, with no allocation: the inner loop of online learning.
class SingleSample {
 public:
  explicit SingleSample(const Layout& layout)
      : outputs(layout.shape().outputs),
        units_(Matrix<double>::Zero(3, whole_packs<double>(layout.units()))) {}

  /// x is followed by the biases' constant 1.
  FISHERFORM_INLINE void evaluate(const Weights<double>& weights, const double* x) {
    const Index k = weights.layout.units(), width = weights.layout.width();
    const double* const J = weights.augmented.data();
    double* const h = &units_(0, 0);
    for (Index i = 0; i < k; ++i) h[i] = dot(J + i * width, x, width);
    respond(weights.traits(), h, k, &units_(1, 0), &units_(2, 0));
    if (weights.shape().output_bias) units_(1, k - 1) = 1, units_(2, k - 1) = 0;
    for (Index p = 0; p < outputs.size(); ++p) outputs[p] = dot(J + k * (width + p), &units_(1, 0), k);
  }

  /// next = weights − rates ∘ ∇½‖y − f(x)‖², on augmented vectors.
  FISHERFORM_INLINE void descend(const Weights<double>& weights, const double* x, const double* y,
                                 const double* __restrict rates, double* __restrict next) {
    evaluate(weights, x);
    const Index k = weights.layout.units(), width = weights.layout.width();
    const double* const now = weights.augmented.data();
    for (Index i = 0; i < k; ++i) {
      double signal = 0;
      for (Index p = 0, at = k * width + i; p < outputs.size(); ++p, at += k) {
        signal += (outputs[p] - y[p]) * now[at];
        next[at] = now[at] - rates[at] * units_(1, i) * (outputs[p] - y[p]);
      }
      signal *= units_(2, i);
      for (Index a = 0, at = i * width; a < width; ++a, ++at) next[at] = now[at] - rates[at] * x[a] * signal;
    }
  }

  Vector<double> outputs;

 private:
  Matrix<double> units_;  // h, φ(h) and φ′(h)
};

}  // namespace fisherform::detail
