#pragma once

#include "../activations/respond.hpp"
#include "../moments/units.ipp"
#include "dense.hpp"
#include "operator.hpp"
#include "product.hpp"
#include "samples.hpp"
#include "unit_errors.hpp"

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
  EntryError<T> error{rounding_growth(), {}, {}};
  const bool differenced = samples() != nullptr && weights_.traits().evaluate;
  bool cancelling = false, truncated = false, distorted = false;
  for (const auto& pairs : work_->components) {
    cancelling = cancelling || cancels(pairs.units());
    truncated = truncated || pairs.units().truncation().size() > 0;
    distorted = distorted || pairs.units().expansion_error() > 0;
  }
  if (!cancelling && !truncated && !distorted && !differenced) return error;

  const Index augmented = layout_.augmented_size();
  Vector<double> floor = Vector<double>::Zero(cancelling ? augmented : 0);
  Vector<double> distortion = Vector<double>::Zero(distorted ? augmented : 0);
  Vector<double> truncation = Vector<double>::Zero(layout_.units());
  for (const auto& pairs : work_->components) {
    add_unit_errors(layout_, pairs, floor, distortion);
    if (pairs.units().truncation().size() > 0) truncation = truncation.cwiseMax(pairs.units().truncation());
  }
  const Vector<T> own = truncated || differenced ? diagonal() : Vector<T>();
  error.floor.setZero(cancelling || truncated ? size() : 0);
  error.distortion.setZero(distorted || differenced ? size() : 0);
  for (Index u = 0; u < size(); ++u) {
    const Index at = layout_.augmented_index(layout_.position(u));
    if (cancelling) error.floor[u] += epsilon<T>() * T(floor[at]);
    if (truncated) error.floor[u] += T(truncation[layout_.unit_of(at)]) * own[at];
    if (distorted) error.distortion[u] = distortion[at];
    if (differenced) error.distortion[u] = T(square(custom_slope_error)) * own[at];
  }
  return error;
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
  work_->dense_fill(layout_, work_->components, view_of(out));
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
  constexpr Index pack = widest_pack<T>;
  std::array<T, all_moments * pack> scratch{};
  const MomentRow<T> row{scratch.data(), pack};
  for (const auto& pairs : work_->components) {
    const UnitArrays<T> units = pairs.units().arrays();
    for (Index i = 0; i < units.size; ++i) {
      std::fill_n(row[Cij], pack, T(0));
      kernels<T>().moment_row(units, i, units, i - i % pack, i % pack + 1, RowKind::plain, row);
      const Moments<T> m = row.pair(i % pack, units.centred);
      const T scale = pairs.share() * coupling<T>(units, i, units, i);
      for (Index a = 0; a < units.width; ++a) {
        const Span<T> x{units.mu[a], units.s_column(a)[i], units.s_column(a)[i]};
        const T variance = a < units.inputs ? units.variances[a] : 0.0;
        layout_.first(diagonal)(i, a) += larger<T>(q1_form(m, scale, x, variance, x), 0);
      }
      for (Index p = 0; p < units.outputs; ++p)
        layout_.second(diagonal)(p, i) += pairs.share() * larger<T>(m[M00], 0);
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
    const UnitArrays<T> units = pairs.units().arrays();
    pairs.for_each_pair([&](Index i, Index j, const Moments<T>& m) {
      gain(i, j) += pairs.share() * coupling<T>(units, i, units, j) * m[M11];
    });
  }
  return gain;
}

template <class T>
double FisherOperator<T>::rounding_growth() const {
  double largest = samples() != nullptr ? 9 : 1;
  for (const auto& pairs : work_->components)
    largest = std::max(largest, pairs.units().extremes().squared_growth);
  return std::sqrt(largest);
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
