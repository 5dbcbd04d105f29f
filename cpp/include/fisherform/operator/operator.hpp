// The Fisher matrix as a linear operator in any scalar type, whatever the inputs are.
#pragma once

#include "dense.hpp"
#include "product.hpp"
#include "samples.hpp"

namespace fisherform::detail {

inline void require_dense_fits(Index size, double entry_bytes = sizeof(double)) {
  require_memory(
      "the dense Fisher matrix", size, size, entry_bytes,
      "use the Fisher operator's products (fisher @ v), solve, diagonal or eigh, which never form it, "
      "or free fewer parameters");
}

template <class T>
class FisherOperator {
 public:
  FisherOperator(Weights<T> weights, Inputs inputs, Mask free = {})
      : weights_(std::move(weights)), inputs_(std::move(inputs)), layout_(weights_.shape(), std::move(free)) {
    require_inputs(shape(), inputs_);
    components_.reserve(components_of(inputs_).size());
    for (const Component& component : components_of(inputs_)) components_.emplace_back(weights_, component);
  }

  /// So that even the first update allocates nothing.
  void reserve_for_updates() { spare_.resize(weights_.augmented.size()); }

  /// Takes a checked theta. If its units overflow, the old weights stay.
  void update(const VectorView& theta) {
    spare_ = weights_.augmented;
    weights_.layout.scatter(theta, weights_.augmented);
    try {
      for (auto& pairs : components_) pairs.update(weights_);
    } catch (...) {
      weights_.augmented = spare_;
      const InterruptScope uninterrupted(nullptr);
      for (auto& pairs : components_) pairs.update(weights_);
      throw;
    }
  }

  const Weights<T>& weights() const { return weights_; }
  const Inputs& inputs() const { return inputs_; }
  const Layout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape(); }
  Index size() const { return layout_.size(); }
  const Matrix<double>* samples() const { return samples_of(inputs_); }
  std::vector<PairMoments<T>>& components() { return components_; }

  void fill(StridedMap<T> out) {
    if (samples() != nullptr) return sample_dense<T>(weights_, layout_, *samples(), out);
    dense_fill_(layout_, components_, out);
  }

  Matrix<T> dense() {
    require_dense_fits(size(), sizeof(T));
    Matrix<T> out(size(), size());
    fill({out.data(), size(), size(), Eigen::OuterStride<>(size())});
    return out;
  }

  /// out = F·v on augmented vectors, ignoring the mask.
  void apply(const Vector<T>& v, Vector<T>& out, Projection projection = Projection::none) {
    if (samples() != nullptr) {
      out = sample_product(weights_, *samples(), v);
      return;
    }
    tabulate_if_useful();
    out.setZero(v.size());
    for (auto& pairs : components_) product_.add(weights_, pairs, v, projection, out);
  }

  /// The diagonal as an augmented vector, in O(kn).
  Vector<T> diagonal() const {
    if (samples() != nullptr) return sample_diagonal(weights_, *samples());
    Vector<T> diagonal = Vector<T>::Zero(layout_.augmented_size());
    Matrix<T> scratch(fisher_moments, lanes<T>);
    const MomentRow<T> row{scratch.data(), lanes<T>};
    for (const auto& pairs : components_) {
      const Units<T>& units = pairs.units();
      for (Index i = 0; i < units.size(); ++i) {
        scratch.setZero();
        moment_row(units, i, units, i - i % lanes<T>, lanes<T>, row);
        const Moments<T> m = row.pair(i % lanes<T>, units.centred());
        const T coupling = pairs.share() * weights_.second().col(i).squaredNorm();
        for (Index a = 0; a < units.width(); ++a) {
          const Span<T> x{units.mu()[a], units.s()(i, a), units.s()(i, a)};
          const T variance = a < shape().inputs ? units.gaussian().variances[a] : 0.0;
          const T q1 = m[M11] * variance + combine<false>(x, q1_times<false>(m, x));
          layout_.first(diagonal)(i, a) += coupling * larger<T>(q1, 0);
        }
        layout_.second(diagonal).col(i).array() += pairs.share() * m[M00];
      }
    }
    return diagonal;
  }

  /// G = (wᵀw) ∘ E[φ′(h_i)·φ′(h_j)] over the augmented units. Away from the span of J, F is G ⊗ Σ.
  Matrix<T> gains() {
    const Index k = layout_.units();
    Matrix<T> gain = Matrix<T>::Zero(k, k);
    if (samples() != nullptr) {
      average_gram<T>(
          weights_, *samples(), weights_.second(), [](const Responses<T>& r) { return r.slope; }, gain);
      return gain;
    }
    tabulate_if_useful();
    for (auto& pairs : components_) {
      pairs.for_each_pair(
          [&](Index i, Index j, const Moments<T>& m) { gain(i, j) += pairs.share() * m[M11]; });
    }
    return gain.cwiseProduct(product<T, Transposed::left>(weights_.second(), weights_.second()));
  }

  /// By how much large or distant inputs to the units amplify rounding in the entries.
  double rounding_growth() const {
    double largest = samples() != nullptr ? 8 : 0;
    for (const auto& pairs : components_) {
      for (Index i = 0; i < shape().units; ++i) {
        const T power = pairs.units().scalars(unit_variance)[i] + square(pairs.units().scalars(unit_mean)[i]);
        largest = std::max(largest, static_cast<double>(power));
      }
    }
    return std::sqrt(1 + largest);
  }

 private:
  /// Cheap moments are kept only while they fit in cache, or save a large product for c_ij.
  void tabulate_if_useful() {
    for (auto& pairs : components_) {
      const double allowed = !pairs.cheap() ? 2e9 : shape().inputs >= 128 ? 3e8 : 2e7;
      const double bytes = pairs.table_bytes() * static_cast<double>(components_.size());
      if (bytes <= allowed && fits_in_memory(bytes)) pairs.tabulate();
    }
  }

  Weights<T> weights_;
  Inputs inputs_;
  Layout layout_;
  std::vector<PairMoments<T>> components_;
  DenseFill<T> dense_fill_;
  Product<T> product_;
  Vector<T> spare_;
};

}  // namespace fisherform::detail
