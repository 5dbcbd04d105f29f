// What the pair moments need to know of each hidden unit, under one Gaussian.
#pragma once

#include "../activations/definitions.hpp"
#include "../model/checks.hpp"
#include "../model/inputs.hpp"
#include "../support/linear_algebra.hpp"
#include "../support/memory.hpp"

namespace fisherform::detail {

/// out = rows·cov.
template <class T>
void multiply_by_covariance(const GaussianData& gaussian, MatrixRef<T> out, const ConstMatrixRef<T>& rows) {
  if (gaussian.diagonal()) {
    out = rows * gaussian.variances.cast<T>().asDiagonal();
  } else if (gaussian.size() <= 4) {
    out = rows.lazyProduct(gaussian.covariance.cast<T>());
  } else {
    multiply<T>(out, rows, gaussian.covariance.cast<T>());
  }
}

struct ScaleRule {
  const Node* nodes;
  Index size;
  explicit ScaleRule(const ActivationFunction& f)
      : nodes(traits_of(f).nodes.data()), size(static_cast<Index>(traits_of(f).nodes.size())) {}
  double scale_squared(Index node) const { return nodes[node].scale_squared; }
};
inline constexpr double saturated_input = 1e3;

/// Rows of Units::scalars. The last four repeat for each node λ of the activation's scale rule.
enum UnitRow : Index {
  unit_variance,  // c_ii = J_i·s_i
  unit_mean,      // m_i = J_i·μ + bias_i
  inverse_a,      // 1/a_i, where a_i = λ² + c_ii
  inverse_root_a,
  mean_response,  // E φ(h_i/λ)
  mean_slope,     // its derivative in m_i
};
inline constexpr Index rows_per_node = 4;

/// Arrays that run across units are padded with zero units to whole packs.
template <class T>
class Units {
 public:
  Units(const Weights<T>& weights, const GaussianData& gaussian)
      : gaussian_(&gaussian),
        rule_(weights.activation),
        size_(weights.layout.units()),
        width_(weights.layout.width()),
        outputs_(weights.shape().outputs),
        centred_(gaussian.centred() && !weights.shape().bias && !weights.shape().output_bias),
        rows_(Matrix<T>::Zero(size_ + 1, width_)),
        columns_(
            Matrix<T>::Zero(2 * width_ + outputs_ + 2 + rows_per_node * rule_.size, whole_packs<T>(size_))) {
    if (!gaussian.centred()) rows_.row(size_).head(gaussian.size()) = gaussian.mean.cast<T>();
    if (weights.shape().bias) rows_(size_, width_ - 1) = 1;
    if (weights.activation.kind() != Activation::erf && weights.activation.kind() != Activation::tanh)
      reject("Gaussian inputs take only erf and tanh");
    update(weights);
  }

  /// Takes new weights of the same shape, without allocating.
  void update(const Weights<T>& weights) {
    const Index n = gaussian_->size();
    const auto J = weights.first();
    multiply_by_covariance<T>(*gaussian_, rows_.topLeftCorner(size_, n), J.leftCols(n));
    columns_.block(0, 0, width_, size_) = J.transpose();
    columns_.block(width_, 0, width_, size_) = s().transpose();
    columns_.block(2 * width_, 0, outputs_, size_) = weights.second();
    for (Index j = 0; j < stride(); j += lanes<T>) {
      V variance = splat(T(0)), mean = variance;
      for (Index a = 0; a < width_; ++a) {
        variance = multiply_add(load(J_column(a) + j), load(s_column(a) + j), variance);
        mean += load(J_column(a) + j) * mu()[a];
      }
      if (any(variance + mean * mean > square(largest_weight))) {
        reject("J is too large for these inputs: a unit's input exceeds ", largest_weight, "; rescale them");
      }
      store(scalars_for_writing(unit_variance) + j, larger(variance, splat(T(0))));
      store(scalars_for_writing(unit_mean) + j, mean);
    }
    if (weights.shape().output_bias) scalars_for_writing(unit_mean)[size_ - 1] = saturated_input;
    for (Index node = 0; node < rule_.size; ++node) update_node(node);
  }

  const GaussianData& gaussian() const { return *gaussian_; }
  const ScaleRule& rule() const { return rule_; }
  Index size() const { return size_; }
  Index stride() const { return columns_.cols(); }
  Index width() const { return width_; }
  Index outputs() const { return outputs_; }
  /// No mean and no bias: the moments of odd order vanish.
  bool centred() const { return centred_; }

  /// Row i is s_i = Σ·J_i.
  auto s() const { return rows_.topRows(size_); }
  /// The mean of the input, followed by the biases' constant 1.
  auto mu() const { return rows_.row(size_); }
  /// J without its bias column, transposed: n × stride.
  auto J_columns() const { return columns_.topRows(gaussian_->size()); }
  const T* J_column(Index a) const { return &columns_(a, 0); }
  const T* s_column(Index a) const { return &columns_(width_ + a, 0); }
  const T* w_row(Index p) const { return &columns_(2 * width_ + p, 0); }
  const T* scalars(UnitRow row, Index node = 0) const {
    return &columns_(2 * width_ + outputs_ + row + rows_per_node * node, 0);
  }

  /// (wᵀw′)_ij for the pack of units from j on, where w′ belongs to `other`.
  FISHERFORM_INLINE Pack<T> coupling(Index i, const Units& other, Index j) const {
    V sum = w_row(0)[i] * load(other.w_row(0) + j);
    for (Index p = 1; p < outputs_; ++p)
      sum = multiply_add(splat(w_row(p)[i]), load(other.w_row(p) + j), sum);
    return sum;
  }

  /// c_ij for every j, bit for bit the same as c_ji: both are J·s with J from the lower unit.
  void covariance_row(Index i, T* out) const {
    for (Index j = 0; j < stride(); j += lanes<T>) {
      const auto lower = index_below<T>(j, i);
      V sum = splat(T(0));
      for (Index a = 0; a < gaussian_->size(); ++a) {
        const V J = lower ? load(J_column(a) + j) : splat(J_column(a)[i]);
        const V s = lower ? splat(s_column(a)[i]) : load(s_column(a) + j);
        sum = multiply_add(J, s, sum);
      }
      store(out + j, sum);
    }
  }

 private:
  using V = Pack<T>;

  T* scalars_for_writing(UnitRow row, Index node = 0) { return const_cast<T*>(scalars(row, node)); }

  void update_node(Index node) {
    for (Index j = 0; j < stride(); j += lanes<T>) {
      const V inverse = 1.0 / (T(rule_.scale_squared(node)) + load(scalars(unit_variance) + j));
      store(scalars_for_writing(inverse_a, node) + j, inverse);
      // A centred unit may still be paired with a teacher's unit that is not.
      const V inverse_root = root(inverse);
      const auto response =
          Definition<Activation::erf>::respond<T>({}, load(scalars(unit_mean) + j) * inverse_root);
      store(scalars_for_writing(inverse_root_a, node) + j, inverse_root);
      store(scalars_for_writing(mean_response, node) + j, response.value);
      store(scalars_for_writing(mean_slope, node) + j, V(response.slope * inverse_root));
    }
  }

  const GaussianData* gaussian_;
  ScaleRule rule_;
  Index size_, width_, outputs_;
  bool centred_;
  Matrix<T> rows_;     // s, then μ
  Matrix<T> columns_;  // Jᵀ, sᵀ, w, then the scalars
};

}  // namespace fisherform::detail
