// The moment kernel: M_ab(i, j) = E[φ⁽ᵃ⁾(h_i)·φ⁽ᵇ⁾(h_j)] for one unit i against a run of units j.
// A tile is a stack of such rows. Nothing above this layer knows which activation it serves.
#pragma once

#include "orthant.hpp"
#include "units.hpp"

namespace fisherform::detail {

/// The moments of even order come first, because centred units have no others. Cij is c_ij itself.
enum Moment : Index { Cij, M00, M11, M22, M20, M02, M31, M13, M10, M01, M21, M12, M40, M30 };
inline constexpr Index centred_moments = M13 + 1, fisher_moments = M12 + 1, hessian_moments = M30 + 1;

/// M_ab(i, j) = M_ba(j, i).
constexpr Index transposed_moment(Index moment) { return moment < M20 ? moment : moment ^ 1; }

template <class V>
struct Moments {
  V of[hessian_moments];
  FISHERFORM_INLINE V& operator[](Index moment) { return of[moment]; }
  FISHERFORM_INLINE const V& operator[](Index moment) const { return of[moment]; }

  /// The same pair seen from the other unit, in the lanes where `swap` holds.
  template <class Lanes>
  FISHERFORM_INLINE Moments transposed_where(const Lanes& swap) const {
    Moments result = *this;
#pragma GCC unroll 8
    for (Index m = M20; m < fisher_moments; ++m) result[m] = swap ? of[transposed_moment(m)] : of[m];
    return result;
  }
};

/// One row of a tile: moment m of the pair (i, first + j) is data[m·stride + j].
template <class T>
struct MomentRow {
  T* data;
  Index stride;

  T* operator[](Index moment) const { return data + moment * stride; }

  /// The moments beyond the first `Count` are zero.
  template <Index Count>
  FISHERFORM_INLINE Moments<Pack<T>> pack(Index j) const {
    Moments<Pack<T>> m;
#pragma GCC unroll 14
    for (Index moment = 0; moment < hessian_moments; ++moment) {
      m[moment] = moment < Count ? load<T>((*this)[moment] + j) : splat(T(0));
    }
    return m;
  }

  Moments<T> pair(Index j, bool centred) const {
    Moments<T> m{};
    for (Index moment = 0; moment < (centred ? centred_moments : fisher_moments); ++moment)
      m[moment] = (*this)[moment][j];
    return m;
  }
};

/// c_ii·c_jj − c_ij² ≥ 0. The second fused product recovers the rounding error of c_ij², so that a
/// unit and its duplicate give exactly zero.
template <class V>
FISHERFORM_INLINE V gram_determinant(const V& c_ii, const V& c_jj, const V& c) {
  const V rounded = c * c;
  const V gram = multiply_add<V>(c_ii, c_jj, -rounded) - multiply_add<V>(c, c, -rounded);
  return gram > 0.0 ? gram : V{};
}

/// D = a_i·a_j − c_ij² with a = λ² + c_ii, as a sum of non-negative terms.
template <class V>
FISHERFORM_INLINE V pair_determinant(const V& scale_i, const V& scale_j, const V& c_ii, const V& c_jj,
                                     const V& gram) {
  return (scale_i * scale_j + gram) + (scale_i * c_jj + scale_j * c_ii);
}

/// One unit of a pair, at one node of its scale rule.
template <class V>
struct PairSide {
  V scale, variance, mean, inverse_a, inverse_root_a, response, slope;
};

/// Adds `weight` times the moments of two erf units of widths λ and λ′.
template <class T, bool Centred, bool Hessian>
FISHERFORM_INLINE void add_erf_moments(const PairSide<Pack<T>>& i, const PairSide<Pack<T>>& j,
                                       const Pack<T>& c, const Pack<T>& gram, const T& weight,
                                       Moments<Pack<T>>& sum) {
  using V = Pack<T>;
  const V a_i = i.scale + i.variance, a_j = j.scale + j.variance;
  const V root_d = root(pair_determinant(i.scale, j.scale, i.variance, j.variance, gram));
  const V inverse_root_d = 1.0 / root_d, inverse_d = inverse_root_d * inverse_root_d;
  const V arcsine = (2 / pi<T>()) * angle(c, root_d);
  V m11 = (weight * 2 / pi<T>()) * inverse_root_d;
  if constexpr (Centred) {
    const V scaled = m11 * inverse_d, m20 = -c * m11 * i.inverse_a, m31 = -a_j * scaled;
    sum[M00] += weight * arcsine;
    sum[M22] += c * scaled;
    sum[M20] += m20;
    sum[M02] -= c * m11 * j.inverse_a;
    sum[M31] += m31;
    sum[M13] -= a_i * scaled;
    if constexpr (Hessian) sum[M40] -= (2.0 * m20 + c * m31) * i.inverse_a;
  } else {
    const V z_i = (a_j * i.mean - c * j.mean) * inverse_d, z_j = (a_i * j.mean - c * i.mean) * inverse_d;
    const V y_i = z_j * root_d * i.inverse_root_a, y_j = z_i * root_d * j.inverse_root_a;
    const OrthantSide<V> from_i{i.mean * i.inverse_root_a, y_i, i.response, erf_unit(y_i)};
    const OrthantSide<V> from_j{j.mean * j.inverse_root_a, y_j, j.response, erf_unit(y_j)};
    m11 *= exponential(V(-0.5 * (from_i.p * from_i.p + y_i * y_i)));  // m_i·z_i + m_j·z_j as a sum of squares
    const V m10 = weight * i.slope * from_i.phi_y, m01 = weight * j.slope * from_j.phi_y;
    const V m20 = -(i.mean * m10 + c * m11) * i.inverse_a;
    const V m21 = -z_i * m11, m31 = (z_i * z_i - a_j * inverse_d) * m11;
    sum[M00] += weight * product_moment<T>(from_i, from_j, c * i.inverse_root_a * j.inverse_root_a, arcsine);
    sum[M22] += (z_i * z_j + c * inverse_d) * m11;
    sum[M20] += m20;
    sum[M02] -= (j.mean * m01 + c * m11) * j.inverse_a;
    sum[M31] += m31;
    sum[M13] += (z_j * z_j - a_i * inverse_d) * m11;
    sum[M10] += m10;
    sum[M01] += m01;
    sum[M21] += m21;
    sum[M12] -= z_j * m11;
    if constexpr (Hessian) {
      const V m30 = -(i.mean * m20 + m10 + c * m21) * i.inverse_a;
      sum[M30] += m30;
      sum[M40] -= (i.mean * m30 + 2.0 * m20 + c * m31) * i.inverse_a;
    }
  }
  sum[M11] += m11;
}

enum class RowKind {
  plain,
  hessian,    ///< with M30 and M40
  symmetric,  ///< one set of units, each pair evaluated lower unit first, so M_ab(i, j) == M_ba(j, i)
};

/// With `Erf`, both rules are the one node λ = 1, and the loop is short enough for its turns to overlap.
template <class T, bool Centred, RowKind Kind, bool Erf = false>
void fill_moment_row(const Units<T>& rows, Index i, const Units<T>& cols, Index first, Index count,
                     MomentRow<T> out) {
  using V = Pack<T>;
  for (Index offset = 0; offset < count; offset += lanes<T>) {
    const Index j = first + offset;
    const auto swap = index_below<T>(j, i);
    const auto side = [&](bool left, Index node) {
      const auto value = [&](UnitRow row, Index at) -> V {
        const auto of_i = [&] { return splat(rows.scalars(row, at)[i]); };
        const auto of_j = [&] { return load(cols.scalars(row, at) + j); };
        if constexpr (Kind == RowKind::symmetric)
          return left ? (swap ? of_j() : of_i()) : (swap ? of_i() : of_j());
        return left ? of_i() : of_j();
      };
      return PairSide<V>{splat(T(Erf ? 1 : (left ? rows : cols).rule().scale_squared(node))),
                         value(unit_variance, 0),
                         value(unit_mean, 0),
                         value(inverse_a, node),
                         value(inverse_root_a, node),
                         value(mean_response, node),
                         value(mean_slope, node)};
    };
    const V c = load<T>(out[Cij] + offset);
    const V gram = gram_determinant(side(true, 0).variance, side(false, 0).variance, c);
    Moments<V> sum = out.template pack<0>(0);
    for (Index s = 0; s < (Erf ? 1 : rows.rule().size); ++s) {
      const PairSide<V> left = side(true, s);
      for (Index t = 0; t < (Erf ? 1 : cols.rule().size); ++t) {
        const T weight = Erf ? T(1) : T(T(rows.rule().nodes[s].weight[1]) * cols.rule().nodes[t].weight[1]);
        add_erf_moments<T, Centred, Kind == RowKind::hessian>(left, side(false, t), c, gram, weight, sum);
      }
      if constexpr (!std::is_same_v<T, double>) check_interrupt();
    }
    if constexpr (Kind == RowKind::symmetric) sum = sum.transposed_where(swap);
    constexpr Index stored = Kind == RowKind::hessian ? hessian_moments
                             : Centred                ? centred_moments
                                                      : fisher_moments;
#pragma GCC unroll 14
    for (Index m = M00; m < stored; ++m) store(out[m] + offset, sum[m]);
  }
}

/// Fills out[M00…] for unit i of `rows` against units [first, first + count) of `cols`, from out[Cij].
/// `first` is a multiple of the pack size. If both sets are centred, only the first `centred_moments`
/// are written, except for the Hessian.
template <RowKind Kind = RowKind::plain, class T>
void moment_row(const Units<T>& rows, Index i, const Units<T>& cols, Index first, Index count,
                MomentRow<T> out) {
  const Index own = i - first;
  const bool has_diagonal = &rows == &cols && own >= 0 && own < count;
  if (has_diagonal) out[Cij][own] = rows.scalars(unit_variance)[i];
  const bool centred = rows.centred() && cols.centred();
  if (centred && Kind != RowKind::hessian && rows.rule().size * cols.rule().size == 1) {
    fill_moment_row<T, true, RowKind::plain, true>(rows, i, cols, first, count, out);  // symmetric as it is
  } else if (centred) {
    fill_moment_row<T, true, Kind>(rows, i, cols, first, count, out);
  } else {
    fill_moment_row<T, false, Kind>(rows, i, cols, first, count, out);
  }
  if (!has_diagonal) return;
  for (Index m = M20; m < (centred ? centred_moments : fisher_moments); m += 2) out[m + 1][own] = out[m][own];
}

/// The time of one pair, in nanoseconds, to a factor of a few.
template <class T>
double pair_time(const Units<T>& rows, const Units<T>& cols) {
  const double one = (rows.centred() && cols.centred() ? 3.0 : 40.0) * (std::is_same_v<T, double> ? 1 : 3000);
  return one * static_cast<double>(rows.rule().size * cols.rule().size);
}

}  // namespace fisherform::detail
