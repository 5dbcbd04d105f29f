// The learning rules. Each is defined, and described, in a file of optimizers/.
#pragma once

#include <functional>
#include <optional>

#include "../model/inputs.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
class Fisher;
}

namespace detail {

class Learner;
class Optimizer;

/// A rule with its settings, which makes the optimizer of one run.
using Rule = std::function<std::unique_ptr<Optimizer>(const Learner&)>;

Rule gradient_descent();
Rule adam(double mean_decay, double square_decay, double offset);
Rule newton();
/// F is taken under `inputs`. `equip` may give it extended precision.
Rule natural_gradient(const Inputs& inputs, std::optional<double> damping, bool line_search,
                      const std::function<void(Fisher&)>& equip);
Rule adaptive_natural_gradient(std::optional<double> rate, double damping);

}  // namespace detail
}  // namespace fisherform
