// The part of a product (product.hpp) that runs over pairs.
#pragma once

#include "../moments/stein.hpp"
#include "product_row.hpp"

namespace fisherform::detail {

template <bool Centred>
ProductSums combine_row(const UnitArrays<double>& units, const ProductRow& row) {
  using V = DoublePack;
  const Index i = row.unit;
  V mean{}, own{}, radial{};
  for (Index offset = 0; offset < row.count; offset += double_lanes) {
    const Index j = row.first + offset;
    Moments<V> m = row.moments.pack<moments_of<Centred>>(offset);
    Span<V> along{load(row.vector[1] + j), load<double>(row.of_s + offset), load(row.vector[0] + j)};
    V crossing{};  // (wᵀu)_ij
    for (Index p = 0; p < units.outputs; ++p) crossing += units.w_row(p)[i] * load(row.vector[2 + p] + j);
    Q1Image<V> q1 = q1_times<Centred>(m, coupling<V>(units, i, units, j), along);
    Span<V> q2 = q2_span(m);
    const V other = q1.span.other + crossing * q2.other;
    if constexpr (!Centred) mean += q1.span.mean + crossing * q2.mean;
    own += q1.span.own + crossing * q2.own;
    radial += q1.gain * along.own + other * m[Cij];
    store(row.of_spread + offset, q1.gain);
    store(row.of_s + offset, other);
    store(row.line + offset, q2_reversed_dot<Centred>(m, along));
  }
  for (Index p = 0; p < units.outputs; ++p) {
    V sum{};
    for (Index j = 0; j < row.count; j += double_lanes) {
      sum += load<double>(units.w_row(p) + row.first + j) * load<double>(row.line + j) +
             load(row.vector[2 + p] + row.first + j) * load<double>(row.moments[M00] + j);
    }
    row.second[p][i] += row.share * sum_of_lanes<double>(sum);
  }
  return {sum_of_lanes<double>(mean), sum_of_lanes<double>(own), sum_of_lanes<double>(radial)};
}

inline ProductSums product_row_kernel(const UnitArrays<double>& units, const ProductRow& row) {
  return units.centred ? combine_row<true>(units, row) : combine_row<false>(units, row);
}

}  // namespace fisherform::detail
