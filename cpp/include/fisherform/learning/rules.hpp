// The learning rules. Each is defined, and described, in a file of optimizers/.
#pragma once

#include <functional>
#include <optional>

#include "../fisher/fisher.hpp"

namespace fisherform::detail {

struct Learner;
class Optimizer;

/// A rule with its settings, which makes the optimizer of one run.
using Rule = std::function<std::unique_ptr<Optimizer>(const Learner&)>;

Rule gradient_descent();
/// F is taken under `inputs`. `extended` must outlive the run.
Rule natural_gradient(const Inputs& inputs, std::optional<double> damping, bool line_search,
                      const ExtendedPrecision& extended);
/// `inverse` is the state of the run that this one continues, or empty.
Rule adaptive_natural_gradient(std::optional<double> rate, const MatrixView& inverse);

}  // namespace fisherform::detail
