// Single columns of F under one Gaussian (see entries.hpp).
#pragma once

#include "../moments/stein.hpp"
#include "column_job.hpp"

namespace fisherform::detail {

template <bool Centred>
void add_column(const UnitArrays<double>& units, const ColumnJob& job, const MomentRow<double>& row,
                Index count) {
  using V = DoublePack;
  const Index i = job.unit, a = job.kind, width = units.width;
  for (Index offset = 0; offset < count; offset += double_lanes) {
    const Index j = job.first + offset;
    const Moments<V> m = row.pack<moments_of<Centred>>(offset);
    const auto span = [&](Index b) FISHERFORM_LAMBDA_INLINE {
      return Span<V>{splat(units.mu[b]), splat(units.s_column(b)[i]), load<double>(units.s_column(b) + j)};
    };
    const auto add = [&](Index c, const V& entry) FISHERFORM_LAMBDA_INLINE {
      double* const target = job.out + c * strip_units + offset;
      store<double>(target,
                    load<double>(target) + job.share * load(job.present + c * strip_units + offset) * entry);
    };
    if (a < width) {
      const Q1Factors<V> q1 = q1_factors<Centred>(m, coupling<V>(units, i, units, j), span(a));
      const V q2 = q2_dot<Centred>(m, span(a));
      for (Index c = 0; c < job.kind_count; ++c) {
        const Index b = job.kinds[c];
        add(c, b < width ? q1_entry<Centred>(q1.gain, splat(job.covariances[c]), sheared(m, span(b)), q1.y)
                         : V(units.w_row(b - width)[i] * q2));
      }
      continue;
    }
    const V weight = load<double>(units.w_row(a - width) + j);
    for (Index c = 0; c < job.kind_count; ++c) {
      const Index b = job.kinds[c];
      if (b < width) add(c, weight * q2_reversed_dot<Centred>(m, span(b)));
      if (b == a) add(c, m[M00]);
    }
  }
}

inline void column_kernel(const UnitArrays<double>& units, const ColumnJob& job) {
  alignas(64) double scratch[all_moments * strip_units];
  const MomentRow<double> row{scratch, strip_units};
  const Index count = std::min(strip_units, units.size - job.first);
  for (Index offset = 0; offset < count; offset += double_lanes) {
    DoublePack c{};
    for (Index a = 0; a < units.inputs; ++a)
      c += units.s_column(a)[job.unit] * load<double>(units.J_column(a) + job.first + offset);
    store(row[Cij] + offset, c);
  }
  kernels<double>().moment_row(units, job.unit, units, job.first, count, RowKind::plain, row);
  units.centred ? add_column<true>(units, job, row, count) : add_column<false>(units, job, row, count);
}

}  // namespace fisherform::detail
