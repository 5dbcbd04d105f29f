// The network on actual inputs: what data sets use in place of pair moments.
#pragma once

#include "../activations/respond.hpp"
#include "../model/inputs.hpp"
#include "../support/linear_algebra.hpp"
#include "chain_rule.hpp"

namespace fisherform::detail {

inline constexpr Index sample_block = 256;

/// Calls fill(r, row) for whole rows in the order of theta, and keeps their free entries.
template <class T, class Fill>
Matrix<T> free_columns(const Layout& layout, Index rows, const Fill& fill) {
  Matrix<T> result(rows, layout.size());
  std::vector<T> whole(layout.masked() ? layout.shape().parameters() : 0);
  for (Index r = 0; r < rows; ++r) {
    fill(r, layout.masked() ? whole.data() : &result(r, 0));
    for (Index u = 0; layout.masked() && u < result.cols(); ++u) result(r, u) = whole[layout.position(u)];
  }
  return result;
}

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

  // derivative and backpropagate multiply by the Jacobian without forming it, layer by layer.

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

  /// The features of chain_rule.hpp: samples × free parameters.
  Matrix<T> features(const Layout& layout) const {
    return free_columns<T>(layout, x.rows(), [&](Index t, T* row) {
      const T *const inputs = &x(t, 0), *const values = &value(t, 0), *const slopes = &slope(t, 0);
      for_each_feature(
          layout, [=](Index a) { return inputs[a]; }, [=](Index i) { return values[i]; },
          [=](Index i) { return slopes[i]; }, [=](Index u, const T& feature) { row[u] = feature; });
    });
  }
};

/// The routes of chain_rule.hpp: outputs × free parameters.
template <class T>
Matrix<T> routes(const Weights<T>& weights, const Layout& layout) {
  return free_columns<T>(layout, weights.shape().outputs, [&](Index p, T* row) {
    fill_route(layout, p, weights.second().data() + p * layout.units(), row);
  });
}

/// The threads for one pass over the samples. A custom activation allows only one.
template <class T>
int threads_for_pass(const Weights<T>& weights, Index samples) {
  if (weights.traits().evaluate) return 1;
  const Index work = samples * (2 * weights.augmented.size() + 100 * weights.layout.units());
  return threads_for(static_cast<double>(work) * multiply_add_time<T>);
}

/// The mean over the rows of X of a vector, to which add(responses, first_row, sum) adds each block.
/// Partial sums are split and joined in a fixed way, so the result does not depend on the threads.
template <class T, class Add>
Vector<T> average_over(const Weights<T>& weights, const MatrixView& X, Index size, const Add& add) {
  const Index blocks = blocks_of(X.rows(), sample_block), groups = std::min<Index>(blocks, 16);
  std::vector<Vector<T>> sums(groups, Vector<T>::Zero(size));
  parallel_for(groups, threads_for_pass(weights, X.rows()), [&](Index group, int) {
    for (Index first = group * sample_block; first < X.rows(); first += groups * sample_block) {
      add(Responses<T>(weights, X.middleRows(first, std::min(sample_block, X.rows() - first))), first,
          sums[group]);
      check_interrupt();
    }
  });
  for (Index group = 1; group < groups; ++group) sums[0] += sums[group];
  return sums[0] / T(static_cast<double>(X.rows()));
}

}  // namespace fisherform::detail
