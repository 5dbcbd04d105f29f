#pragma once

#include "dense.hpp"
#include "operator.hpp"
#include "product.hpp"
#include "samples.hpp"

namespace fisherform::detail {

template <class T>
struct FisherOperator<T>::Work {
  std::vector<PairMoments<T>> components;
  DenseFill<T> dense_fill;
  Product<T> product;
  Vector<T> spare;
};

template <class T>
FisherOperator<T>::FisherOperator(Weights<T> weights, Inputs inputs, Mask free)
    : weights_(std::move(weights)),
      inputs_(std::move(inputs)),
      layout_(weights_.shape(), std::move(free)),
      work_(std::make_unique<Work>()) {
  require_inputs(shape(), inputs_);
  work_->components.reserve(components_of(inputs_).size());
  for (const Component& component : components_of(inputs_))
    work_->components.emplace_back(weights_, component);
}

template <class T>
FisherOperator<T>::FisherOperator(FisherOperator&&) noexcept = default;
template <class T>
FisherOperator<T>& FisherOperator<T>::operator=(FisherOperator&&) noexcept = default;
template <class T>
FisherOperator<T>::~FisherOperator() = default;

template <class T>
EntryError<T> FisherOperator<T>::entry_error() const {
  return {rounding_growth(), {}, {}};
}

template <class T>
void FisherOperator<T>::reserve_for_updates() {
  work_->spare.resize(weights_.augmented.size());
}

template <class T>
void FisherOperator<T>::update(const VectorView& theta) {
  work_->spare = weights_.augmented;
  weights_.layout.scatter(theta, weights_.augmented);
  try {
    for (auto& pairs : work_->components) pairs.update(weights_);
  } catch (...) {
    weights_.augmented = work_->spare;
    const InterruptScope uninterrupted(nullptr);
    for (auto& pairs : work_->components) pairs.update(weights_);
    throw;
  }
}

template <class T>
std::vector<PairMoments<T>>& FisherOperator<T>::components() {
  return work_->components;
}

template <class T>
void FisherOperator<T>::fill(StridedMap<T> out) {
  if (samples() != nullptr) return sample_dense<T>(weights_, layout_, *samples(), out);
  work_->dense_fill(layout_, work_->components, out);
}

template <class T>
Matrix<T> FisherOperator<T>::dense() {
  require_dense_fits(size(), sizeof(T));
  Matrix<T> out(size(), size());
  fill({out.data(), size(), size(), Eigen::OuterStride<>(size())});
  return out;
}

template <class T>
void FisherOperator<T>::apply(const Vector<T>& v, Vector<T>& out, Projection projection) {
  if (samples() != nullptr) {
    out = sample_product(weights_, *samples(), v);
    return;
  }
  tabulate_if_useful();
  out.setZero(v.size());
  for (auto& pairs : work_->components) work_->product.add(weights_, pairs, v, projection, out);
}

template <class T>
Vector<T> FisherOperator<T>::diagonal() const {
  if (samples() != nullptr) return sample_diagonal(weights_, *samples());
  Vector<T> diagonal = Vector<T>::Zero(layout_.augmented_size());
  Matrix<T> scratch(fisher_moments, lanes<T>);
  const MomentRow<T> row{scratch.data(), lanes<T>};
  for (const auto& pairs : work_->components) {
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

template <class T>
Matrix<T> FisherOperator<T>::gains() {
  const Index k = layout_.units();
  Matrix<T> gain = Matrix<T>::Zero(k, k);
  if (samples() != nullptr) {
    average_gram<T>(
        weights_, *samples(), weights_.second(), [](const Responses<T>& r) { return r.slope; }, gain);
    return gain;
  }
  tabulate_if_useful();
  for (auto& pairs : work_->components) {
    pairs.for_each_pair([&](Index i, Index j, const Moments<T>& m) { gain(i, j) += pairs.share() * m[M11]; });
  }
  return gain.cwiseProduct(product<T, Transposed::left>(weights_.second(), weights_.second()));
}

template <class T>
double FisherOperator<T>::rounding_growth() const {
  double largest = samples() != nullptr ? 8 : 0;
  for (const auto& pairs : work_->components) {
    for (Index i = 0; i < shape().units; ++i) {
      const T power = pairs.units().scalars(unit_variance)[i] + square(pairs.units().scalars(unit_mean)[i]);
      largest = std::max(largest, static_cast<double>(power));
    }
  }
  return std::sqrt(1 + largest);
}

/// Cheap moments are kept only while they fit in cache, or save a large product for c_ij.
template <class T>
void FisherOperator<T>::tabulate_if_useful() {
  for (auto& pairs : work_->components) {
    const double allowed = !pairs.cheap() ? 2e9 : shape().inputs >= 128 ? 3e8 : 2e7;
    const double bytes = pairs.table_bytes() * static_cast<double>(work_->components.size());
    if (bytes <= allowed && fits_in_memory(bytes)) pairs.tabulate();
  }
}

}  // namespace fisherform::detail
