// The network on actual inputs: what data sets use in place of pair moments.
#pragma once

#include "../activations/respond.hpp"
#include "../model/checks.hpp"
#include "../model/inputs.hpp"
#include "../support/linear_algebra.hpp"
#include "../support/memory.hpp"

namespace fisherform::detail {

inline constexpr Index sample_block = 256;

/// Every unit's response to a block of samples, one sample to a row, in Layout's augmented form.
template <class T>
struct Responses {
  Matrix<T> x;                        // samples × width
  Matrix<T> value, slope, curvature;  // samples × units

  Responses(const Weights<T>& weights, const MatrixView& X)
      : x(Matrix<T>::Ones(X.rows(), weights.layout.width())) {
    const Index k = weights.layout.units();
    x.leftCols(X.cols()) = X.cast<T>();
    // The elementwise pass runs over the block as one vector, padded to whole packs.
    Matrix<T> flat = Matrix<T>::Zero(3, whole_packs<T>(X.rows() * k));
    const auto block = [&](Index row) { return Eigen::Map<Matrix<T>>(&flat(row, 0), X.rows(), k); };
    multiply<T, Transposed::right>(block(0), x, weights.first());
    respond<T>(weights.traits(), &flat(0, 0), X.rows() * k, &flat(0, 0), &flat(1, 0), &flat(2, 0));
    value = block(0);
    slope = block(1);
    curvature = block(2);
    if (!weights.shape().output_bias) return;
    value.col(k - 1).setOnes();
    slope.col(k - 1).setZero();
    curvature.col(k - 1).setZero();
  }

  /// f(x): samples × outputs.
  Matrix<T> outputs(const Weights<T>& weights) const {
    return product<T, Transposed::right>(value, weights.second());
  }

  /// The derivative of f(x) along an augmented vector: samples × outputs.
  Matrix<T> derivative(const Weights<T>& weights, const Vector<T>& along) const {
    const Matrix<T> hidden =
        product<T, Transposed::right>(x, weights.layout.first(along)).cwiseProduct(slope);
    Matrix<T> result = product<T, Transposed::right>(hidden, weights.second());
    add_product<T, Transposed::right>(result, value, weights.layout.second(along));
    return result;
  }

  /// Adds Σ_t Σ_p signal(t, p)·∇f_p(x_t) to an augmented vector.
  void backpropagate(const Weights<T>& weights, const Matrix<T>& signal, Vector<T>& sum) const {
    const Matrix<T> hidden = product<T>(signal, weights.second()).cwiseProduct(slope);
    add_product<T, Transposed::left>(weights.layout.first(sum), hidden, x);
    add_product<T, Transposed::left>(weights.layout.second(sum), signal, value);
  }

  /// The Jacobian factors as ∂f_p(x_t)/∂θ_u = feature(t, u)·route(p, u), over the free parameters u.
  Matrix<T> features(const Layout& layout) const {
    Matrix<T> result(x.rows(), layout.size());
    Vector<T> all(layout.augmented_size());
    for (Index t = 0; t < x.rows(); ++t) {
      layout.first(all).noalias() = slope.row(t).transpose().lazyProduct(x.row(t));
      layout.second(all).rowwise() = value.row(t);
      layout.gather(all, result.row(t).transpose());
    }
    return result;
  }
};

/// See Responses::features: w_pi for the weights into unit i, and 1 for the weights of output p.
template <class T>
Matrix<T> routes(const Weights<T>& weights, const Layout& layout) {
  Matrix<T> result(weights.shape().outputs, layout.size());
  Vector<T> all(layout.augmented_size());
  for (Index p = 0; p < result.rows(); ++p) {
    layout.first(all).colwise() = weights.second().row(p).transpose();
    layout.second(all).setZero();
    layout.second(all).row(p).setOnes();
    layout.gather(all, result.row(p).transpose());
  }
  return result;
}

/// The rough time of one pass over the samples, in nanoseconds.
template <class T>
double pass_time(const Weights<T>& weights, Index samples) {
  return static_cast<double>(samples * (2 * weights.augmented.size() + 100 * weights.layout.units())) *
         multiply_add_time<T>;
}

/// The mean over the rows of X of a vector, to which add(responses, first_row, sum) adds each block.
/// Partial sums are split and joined in a fixed way, so the result does not depend on the threads.
template <class T, class Add>
Vector<T> average_over(const Weights<T>& weights, const MatrixView& X, Index size, const Add& add) {
  const Index blocks = blocks_of(X.rows(), sample_block), groups = std::min<Index>(blocks, 16);
  std::vector<Vector<T>> sums(groups, Vector<T>::Zero(size));
  parallel_for(groups, threads_for(pass_time(weights, X.rows())), [&](Index group, int) {
    for (Index first = group * sample_block; first < X.rows(); first += groups * sample_block) {
      add(Responses<T>(weights, X.middleRows(first, std::min(sample_block, X.rows() - first))), first,
          sums[group]);
      check_interrupt();
    }
  });
  for (Index group = 1; group < groups; ++group) sums[0] += sums[group];
  return sums[0] / T(static_cast<double>(X.rows()));
}

/// Calls visit(responses, first_row) for each block of X, in parallel.
template <class Visit>
void for_each_block(const Weights<double>& weights, const MatrixView& X, const Visit& visit) {
  parallel_for(
      blocks_of(X.rows(), sample_block), threads_for(pass_time(weights, X.rows())), [&](Index task, int) {
        const Index first = task * sample_block;
        visit(Responses<double>(weights, X.middleRows(first, std::min(sample_block, X.rows() - first))),
              first);
      });
}

inline void require_samples_for(const Network& network, const MatrixView& X) {
  require_inputs(network.shape(), X.cols(), "X");
  require_finite("X", X, largest_weight);
}

/// f(x) for each row of X: samples × outputs.
inline Matrix<double> evaluate(const Weights<double>& weights, const MatrixView& X) {
  Matrix<double> result(X.rows(), weights.shape().outputs);
  for_each_block(weights, X, [&](const Responses<double>& responses, Index first) {
    result.middleRows(first, responses.x.rows()) = responses.outputs(weights);
  });
  return result;
}

/// Row t·N + p is ∇f_p(x_t), over the free parameters of `layout`.
inline Matrix<double> jacobian(const Weights<double>& weights, const Layout& layout, const MatrixView& X) {
  const Index outputs = weights.shape().outputs;
  require_memory("the Jacobian", X.rows() * outputs, layout.size(), sizeof(double),
                 "pass fewer rows of X at a time");
  const Matrix<double> route = routes(weights, layout);
  Matrix<double> result(X.rows() * outputs, route.cols());
  for_each_block(weights, X, [&](const Responses<double>& responses, Index first) {
    const Matrix<double> feature = responses.features(layout);
    for (Index t = 0; t < feature.rows(); ++t) {
      result.middleRows((first + t) * outputs, outputs) = route * feature.row(t).asDiagonal();
    }
  });
  return result;
}

}  // namespace fisherform::detail
