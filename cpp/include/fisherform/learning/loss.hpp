// What a loss and its second derivatives are returned as.
#pragma once

#include "../support/types.hpp"

namespace fisherform::detail {

/// A loss is a difference of large terms. `noise` bounds the rounding error that they leave in it.
struct Loss {
  double value = 0, noise = 0;
};

/// Hessian − F is block-diagonal over the units. Unit i has rows [i·(width + N), (i + 1)·(width + N)):
/// its block (J_i, J_i), and then (w_pi, J_i) for each output p.
using Curvature = Matrix<double>;

}  // namespace fisherform::detail
