// Q1 = E[φ′(h_i)·φ′(h_j)·xxᵀ] and Q2 = E[φ′(h_i)·φ(h_j)·x] from the pair moments, by Stein's lemma, for
// any activation. With X = (μ, u, t), the mean and the sheared vectors of moments.hpp,
//   Q1 = M11·Σ + X·N·Xᵀ      N = ((M11, N21, N12), (N21, N31, N22), (N12, N22, N13))
//   Q2 = M10·μ + M20·s_i + M11·s_j
// For erf under a zero mean N is diagonal, and Q1 is Lemma 1's two Sherman–Morrison updates of Σ.
#pragma once

#include "moments.hpp"

namespace fisherform::detail {

/// Three numbers that belong to μ, s_i and s_j: coefficients of them, or products with them.
template <class V>
struct Span {
  V mean, own, other;

  /// The same seen from the other unit, in the lanes where `swap` holds.
  template <class Lanes>
  FISHERFORM_INLINE Span swapped_where(const Lanes& swap) const {
    return {mean, swap ? other : own, swap ? own : other};
  }
};

/// Written with explicit fused products, so that equal arguments give equal bits at every call site.
template <bool Centred, class V>
FISHERFORM_INLINE V combine(const Span<V>& x, const Span<V>& y) {
  const V sum = multiply_add<V>(x.other, y.other, x.own * y.own);
  if constexpr (Centred) return sum;
  return multiply_add(x.mean, y.mean, sum);
}

/// Xᵀv, from the products of v with μ, s_i and s_j.
template <class V>
FISHERFORM_INLINE Span<V> sheared(const Moments<V>& m, const Span<V>& v) {
  return {v.mean, multiply_add<V>(-m[Ki], v.other, v.own), multiply_add<V>(-m[Kj], v.own, v.other)};
}

/// What v contributes to scale·Q1: for any other v′, v′·Q1·v is q1_entry(gain, v′·Σ·v, x′, y).
template <class V>
struct Q1Factors {
  V gain;
  Span<V> x, y;  // Xᵀv, and scale·N·Xᵀv
};

template <bool Centred, class V>
FISHERFORM_INLINE Q1Factors<V> q1_factors(const Moments<V>& m, const V& scale, const Span<V>& v) {
  Span<V> x = sheared(m, v);
  const V gain = scale * m[M11], n21 = scale * m[N21], n12 = scale * m[N12], n22 = scale * m[N22];
  return {gain,
          x,
          {Centred ? V{} : combine<Centred, V>({gain, n21, n12}, x),
           combine<Centred, V>({n21, scale * m[N31], n22}, x),
           combine<Centred, V>({n12, n22, scale * m[N13]}, x)}};
}

template <bool Centred, class V>
FISHERFORM_INLINE V q1_entry(const V& gain, const V& through_covariance, const Span<V>& x, const Span<V>& y) {
  return multiply_add(gain, through_covariance, combine<Centred>(x, y));
}

/// scale·left·Q1·right, where `through_covariance` is left·Σ·right.
template <class V>
FISHERFORM_INLINE V q1_form(const Moments<V>& m, const V& scale, const Span<V>& left,
                            const V& through_covariance, const Span<V>& right) {
  Q1Factors<V> f = q1_factors<false>(m, scale, right);
  return q1_entry<false>(f.gain, through_covariance, sheared(m, left), f.y);
}

/// The coefficients of Σ·v, and of μ, s_i and s_j.
template <class V>
struct Q1Image {
  V gain;
  Span<V> span;
};

/// scale·Q1·v, from the products of v with μ, s_i and s_j.
template <bool Centred, class V>
FISHERFORM_INLINE Q1Image<V> q1_times(const Moments<V>& m, const V& scale, const Span<V>& v) {
  Q1Factors<V> f = q1_factors<Centred>(m, scale, v);
  return {
      f.gain,
      {f.y.mean, multiply_add<V>(-m[Kj], f.y.other, f.y.own), multiply_add<V>(-m[Ki], f.y.own, f.y.other)}};
}

/// The coefficients of Q2(i, j).
template <class V>
FISHERFORM_INLINE Span<V> q2_span(const Moments<V>& m) {
  return {m[M10], m[M20], m[M11]};
}

/// The coefficients of Q2(j, i), from the moments of the pair (i, j).
template <class V>
FISHERFORM_INLINE Span<V> q2_reversed_span(const Moments<V>& m) {
  return {m[M01], m[M11], m[M02]};
}

/// v·Q2(i, j), from the products of v with μ, s_i and s_j.
template <bool Centred, class V>
FISHERFORM_INLINE V q2_dot(const Moments<V>& m, const Span<V>& v) {
  return combine<Centred>(q2_span(m), v);
}

/// v·Q2(j, i), from the moments and products of the pair (i, j), in the same bits as from those of (j, i).
template <bool Centred, class V>
FISHERFORM_INLINE V q2_reversed_dot(const Moments<V>& m, const Span<V>& v) {
  Span<V> q2 = q2_reversed_span(m);
  return combine<Centred, V>({q2.mean, q2.other, q2.own}, {v.mean, v.other, v.own});
}

/// Calls body(std::true_type) or body(std::false_type), to pick a kernel at compile time.
template <class Body>
FISHERFORM_INLINE void branch_on(bool flag, const Body& body) {
  if (flag) {
    body(std::true_type{});
  } else {
    body(std::false_type{});
  }
}

}  // namespace fisherform::detail
