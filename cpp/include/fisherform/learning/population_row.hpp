// The loop over pairs in the population loss (population.hpp), for one unit i and a run of units j.
#pragma once

#include "../moments/stein.hpp"
#include "../moments/unit_arrays.hpp"

namespace fisherform::detail {

struct LossRow {
  Index unit, first, count;
  MomentRow<double> moments;
  double sign;
  double* of_s;         // gets the coefficients of s_j in ∂/∂J_i
  View<double> second;  // ∂/∂w, to which the run's part is added; empty if it is not wanted
};

/// Σ_j κ_ij·Q3 and the sum of its terms' sizes; the coefficients of μ and s_i in ∂/∂J_i.
struct LossSums {
  double value, size, mean, own;
};

inline LossSums loss_row_kernel(const UnitArrays<double>& rows, const UnitArrays<double>& cols,
                                const LossRow& row) {
  using V = DoublePack;
  V value{}, size{}, mean{}, own{};
  for (Index j = 0; j < row.count; j += double_lanes) {
    Moments<V> m = row.moments.pack<all_moments>(j);
    const V kappa = row.sign * coupling<V>(rows, row.unit, cols, row.first + j);
    Span<V> q2 = q2_span(m);
    value += kappa * m[M00];
    size += magnitude<V>(kappa * m[M00]);
    mean += kappa * q2.mean;
    own += kappa * q2.own;
    store(row.of_s + j, V(kappa * q2.other));
  }
  for (Index p = 0; p < row.second.rows; ++p) {
    V sum{};
    for (Index j = 0; j < row.count; j += double_lanes)
      sum += load<double>(cols.w_row(p) + row.first + j) * load<double>(row.moments[M00] + j);
    row.second[p][row.unit] += row.sign * sum_of_lanes<double>(sum);
  }
  return {sum_of_lanes<double>(value), sum_of_lanes<double>(size), sum_of_lanes<double>(mean),
          sum_of_lanes<double>(own)};
}

}  // namespace fisherform::detail
