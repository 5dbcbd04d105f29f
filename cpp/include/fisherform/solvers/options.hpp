// The public arguments and results of solves and spectra. Callers unpack them with structured bindings,
// so none may gain a field.
#pragma once

#include "../support/types.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {

/// The last three are conjugate gradients with one preconditioner, which `conjugate_gradient` chooses.
enum class Method {
  automatic,
  cholesky,
  conjugate_gradient,
  low_rank,
  row_space,
  cg_kronecker,
  cg_hermite,
  cg_low_rank
};

/// `digits` is the most precision that a calculation may use: 16 is double, up to 33 double-double, and the
/// rest 100 digits. Zero allows all of it for up to 200 free parameters, and above that what takes about a
/// second.
struct SolveOptions {
  double damping = 0;
  double rtol = 1e-10;
  Method method = Method::automatic;
  Index max_iterations = 2000;
  int digits = 0;
};

struct Solution {
  Eigen::MatrixXd x;  ///< one column for each right-hand side
  Method method = Method::cholesky;
  Index iterations = 0;  ///< the most that any right-hand side took
  bool resolved = true;  ///< false if the error in F may have left fewer than four digits
};

struct SolveDetails {
  Method method = Method::automatic;  ///< with its preconditioner, which Solution::method leaves out
  bool backward = false;              ///< whether rtol was met on the backward error, not on the residual
};

/// `resolved` is false if the error in F may have left fewer than six digits.
template <class Value>
struct Computed {
  Value value;
  bool resolved;
};

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
