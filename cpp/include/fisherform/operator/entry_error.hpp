// The one error estimate: how far the computed entries of F may be from the true ones. Solvers turn it
// into the error of their result, which decides between returning, using more digits and warning.
#pragma once

#include "../support/types.hpp"

namespace fisherform::detail {

/// Both vectors run over the free parameters, and are empty where they would be zero.
template <class T>
struct EntryError {
  /// Rounding, amplified by cancellation in the inputs, leaves entry (u, v) off by about √(e_u·e_v), with
  /// e_u = growth·ε·F_uu + floor_u. These errors have no structure.
  double growth = 1;
  Vector<T> floor;
  /// An approximate activation gives the exact matrix of slightly wrong gradients: ∂f/∂θ_u is off by
  /// √distortion_u in the mean square. So the square root of an eigenvalue moves by at most ‖√distortion‖.
  Vector<T> distortion;
};

}  // namespace fisherform::detail
