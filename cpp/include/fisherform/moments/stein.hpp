// Q1 and Q2 from the pair moments, by Stein's lemma, for any smooth activation. With
// t = M21·s_i + M12·s_j,
//   Q1 = M11·(Σ + μμᵀ) + μtᵀ + tμᵀ + M31·s_i s_iᵀ + M13·s_j s_jᵀ + M22·(s_i s_jᵀ + s_j s_iᵀ)
//   Q2 = M10·μ + M20·s_i + M11·s_j
// Everything but M11·Σ lies in the span of μ, s_i and s_j.
#pragma once

#include "pair_moments.hpp"

namespace fisherform::detail {

/// Three numbers that belong to μ, s_i and s_j: coefficients of them, or products with them.
template <class V>
struct Span {
  V mean, own, other;
};

/// Written with explicit fused products, so that equal arguments give equal bits at every call site.
template <bool Centred, class V>
FISHERFORM_INLINE V combine(const Span<V>& x, const Span<V>& y) {
  const V sum = multiply_add<V>(x.other, y.other, x.own * y.own);
  if constexpr (Centred) return sum;
  return multiply_add(x.mean, y.mean, sum);
}

/// The coefficients of (Q1 − M11·Σ)·v, from the products of v with μ, s_i and s_j.
template <bool Centred, class V>
FISHERFORM_INLINE Span<V> q1_times(const Moments<V>& m, const Span<V>& v) {
  return {Centred ? V{} : combine<Centred, V>({m[M11], m[M21], m[M12]}, v),
          combine<Centred, V>({m[M21], m[M31], m[M22]}, v), combine<Centred, V>({m[M12], m[M22], m[M13]}, v)};
}

/// The coefficients of Q2(i, j).
template <class V>
FISHERFORM_INLINE Span<V> q2_span(const Moments<V>& m) {
  return {m[M10], m[M20], m[M11]};
}

/// v·Q2(i, j), from the products of v with μ, s_i and s_j.
template <bool Centred, class V>
FISHERFORM_INLINE V q2_dot(const Moments<V>& m, const Span<V>& v) {
  return combine<Centred>(q2_span(m), v);
}

/// v·Q2(j, i), from the moments and products of the pair (i, j).
template <bool Centred, class V>
FISHERFORM_INLINE V q2_reversed_dot(const Moments<V>& m, const Span<V>& v) {
  return q2_dot<Centred, V>(m.transposed_where(true), {v.mean, v.other, v.own});
}

template <bool Centred>
inline constexpr Index moments_of = Centred ? centred_moments : fisher_moments;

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
