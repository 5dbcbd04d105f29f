// Lemma 1 of Guo, Li and Lu (2022): erf units under a zero-mean Gaussian.
//   B⁻¹ = (Σ⁻¹ + J_i J_iᵀ)⁻¹             = Σ − s_i s_iᵀ/a_i                  |B| = a_i/|Σ|
//   A   = (Σ⁻¹ + J_i J_iᵀ + J_j J_jᵀ)⁻¹  = B⁻¹ − (a_i/D)·t tᵀ                 |A| = |Σ|/D
// with t = B⁻¹J_j = s_j − (c_ij/a_i)·s_i: two Sherman–Morrison updates, and the determinant lemma.
// Q1 = M11·A. The core writes Q1 in this form for every activation: see stein.hpp.
#pragma once

#include "../model/inputs.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {

/// The quantities of Lemma 1 for one pair of units. Those of B concern J_i alone. The compiled library
/// has it for float, double and long double.
template <class Scalar = double>
class Lemma {
 public:
  Lemma(const VectorView& Ji, const VectorView& Jj, const Gaussian& gaussian);

  Matrix<Scalar> b_inverse() const;
  Matrix<Scalar> a_matrix() const;
  /// log|B|, which is +∞ for a singular Σ.
  Scalar b_logdet() const;
  /// log|A|, which is −∞ for a singular Σ.
  Scalar a_logdet() const;
  /// E[∇φ_i ∇φ_jᵀ]
  Matrix<Scalar> q1() const;
  /// E[∇φ_i φ_j]
  Vector<Scalar> q2() const;
  /// E[φ_i φ_j]
  Scalar q3() const;

 private:
  struct Pair;
  std::shared_ptr<const Pair> pair_;
};

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
