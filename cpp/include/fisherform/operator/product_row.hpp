// What the product's kernel takes and returns, for one unit i and a run of units j.
#pragma once

#include "../moments/moments.hpp"
#include "../moments/unit_arrays.hpp"

namespace fisherform::detail {

struct ProductRow {
  Index unit, first, count;
  MomentRow<double> moments;
  View<const double> vector;  // across all units: s_j·V_j, μ·V_j, then the rows of u
  double share;
  double* of_spread;    // gets the coefficients of Σ·V_j
  double* of_s;         // holds s_i·V_j, and gets the coefficients of s_j
  double* line;         // scratch
  View<double> second;  // out_w, to which the run's part is added
};

/// The sums over j that multiply μ and s_i in out_J[i], and the rest of J_i·out_J[i].
struct ProductSums {
  double mean, own, radial;
};

}  // namespace fisherform::detail
