// The mean of ½‖y − f(x)‖² over samples, and its derivatives.
#pragma once

#include "../model/network.hpp"
#include "loss.hpp"

namespace fisherform::detail {

/// `gradient` is augmented, or null.
Loss sample_loss(const Weights<double>& weights, const MatrixView& X, const MatrixView& y,
                 Vector<double>* gradient);

Curvature sample_curvature(const Weights<double>& weights, const MatrixView& X, const MatrixView& y);

}  // namespace fisherform::detail
