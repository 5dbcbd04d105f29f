// What the column kernel takes. Parameter `kind` of a unit is its weight from input `kind`, or, from the
// width on, its weight to an output.
#pragma once

#include "../moments/unit_arrays.hpp"

namespace fisherform::detail {

inline constexpr Index strip_units = 64;

/// The entries of F between one parameter and those of the units [first, first + strip_units).
struct ColumnJob {
  Index unit, kind, first;
  const Index* kinds;
  Index kind_count;
  const double* covariances;  // Σ[kind, kinds[c]], or 0 where either is no input
  double share;
  // Both are kind_count × strip_units.
  const double* present;  // 1 for a free parameter, and otherwise 0
  double* out;            // which is added to
};

}  // namespace fisherform::detail
