// Lemma 1 of Guo, Li and Lu (2022): erf units under a zero-mean Gaussian.
//   B⁻¹ = (Σ⁻¹ + J_i J_iᵀ)⁻¹             = Σ − s_i s_iᵀ/a_i                  |B| = a_i/|Σ|
//   A   = (Σ⁻¹ + J_i J_iᵀ + J_j J_jᵀ)⁻¹  = B⁻¹ − (a_i/D)·t tᵀ                 |A| = |Σ|/D
// with t = B⁻¹J_j = s_j − (c_ij/a_i)·s_i: two Sherman–Morrison updates, and the determinant lemma.
#pragma once

#include "../model/inputs.hpp"
#include "stein.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

/// One coordinate of the low-rank part of a block: entry (a, b) is the sum of x[a]·y[b] over the span.
template <class V>
struct Factors {
  Span<V> x, y;
};

/// The two updates of scale·A, where `second_gain` is −scale·a_i/D. Q1 = M11·A has the gain M13.
template <class V>
FISHERFORM_INLINE Factors<V> sherman_morrison(const V& scale, const V& second_gain, const V& inverse_a_i,
                                              const V& c, const V& s_i, const V& s_j) {
  const V t = multiply_add<V>(-c * inverse_a_i, s_i, s_j);
  return {{V{}, s_i, t}, {V{}, -scale * inverse_a_i * s_i, second_gain * t}};
}

}  // namespace detail

/// The quantities of Lemma 1 for one pair of units. Those of B concern J_i alone.
template <class Scalar = double>
class Lemma {
 public:
  Lemma(const VectorView& Ji, const VectorView& Jj, const Gaussian& gaussian)
      : inputs_(gaussian), units_(pair_of(Ji, Jj, inputs_), *detail::single_gaussian(inputs_)) {
    using namespace detail;
    Matrix<Scalar> row(centred_moments, units_.stride());
    units_.covariance_row(0, row.data());
    const MomentRow<Scalar> moments{row.data(), row.cols()};
    moment_row(units_, 0, units_, 0, 2, moments);
    moments_ = moments.pair(1, true);
  }

  Matrix<Scalar> b_inverse() const { return updated(1, 0); }
  Matrix<Scalar> a_matrix() const { return updated(1, -(1 + variance(0)) / determinant()); }
  /// log|B|, which is +∞ for a singular Σ.
  Scalar b_logdet() const {
    using std::log1p;
    return log1p(variance(0)) - covariance_logdet();
  }
  /// log|A|, which is −∞ for a singular Σ.
  Scalar a_logdet() const {
    using std::log;
    return covariance_logdet() - log(determinant());
  }
  /// E[∇φ_i ∇φ_jᵀ]
  Matrix<Scalar> q1() const { return updated(moments_[detail::M11], moments_[detail::M13]); }
  /// E[∇φ_i φ_j]
  Vector<Scalar> q2() const {
    Vector<Scalar> result(units_.width());
    for (Index a = 0; a < result.size(); ++a) {
      result[a] = detail::q2_dot<true, Scalar>(moments_, {0, units_.s()(0, a), units_.s()(1, a)});
    }
    return result;
  }
  /// E[φ_i φ_j]
  Scalar q3() const { return moments_[detail::M00]; }

 private:
  static detail::Weights<Scalar> pair_of(const VectorView& Ji, const VectorView& Jj, const Inputs& inputs) {
    using namespace detail;
    if (!single_gaussian(inputs)->centred()) reject("Lemma 1 needs a zero mean; Fisher takes any mean");
    for (const auto& [name, unit] : {std::pair{"Ji", &Ji}, std::pair{"Jj", &Jj}}) {
      require_length(name, unit->size(), inputs.size(), "input of cov");
      require_finite(name, *unit, largest_weight);
    }
    Vector<double> theta(2 * inputs.size() + 2);
    theta << Ji, Jj, 1, 1;
    return {Shape{2, inputs.size()}, Activation::erf, theta};
  }

  Scalar variance(Index unit) const { return units_.scalars(detail::unit_variance)[unit]; }
  Scalar determinant() const {
    const auto gram = detail::gram_determinant<Scalar>(variance(0), variance(1), moments_[detail::Cij]);
    return detail::pair_determinant<Scalar>(1, 1, variance(0), variance(1), gram);
  }
  double covariance_logdet() const {
    const auto& gaussian = units_.gaussian();
    const bool singular = gaussian.conditioning() * detail::epsilon<double>() > 0.25;
    return singular ? -std::numeric_limits<double>::infinity() : gaussian.logdet();
  }

  Matrix<Scalar> updated(const Scalar& scale, const Scalar& second_gain) const {
    using namespace detail;
    Matrix<Scalar> result = scale * units_.gaussian().dense().template cast<Scalar>();
    std::vector<Factors<Scalar>> factors;
    for (Index a = 0; a < result.rows(); ++a) {
      factors.push_back(sherman_morrison(scale, second_gain, units_.scalars(inverse_a)[0], moments_[Cij],
                                         units_.s()(0, a), units_.s()(1, a)));
      for (Index b = 0; b <= a; ++b) result(a, b) += combine<true>(factors[b].x, factors[a].y);
    }
    mirror_lower<Scalar>(result);
    return result;
  }

  Inputs inputs_;
  detail::Units<Scalar> units_;
  detail::Moments<Scalar> moments_;
};

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
