// About how long a request takes in extended precision. It decides which rungs are automatic, so it is a
// formula, and never a measurement.
#pragma once

#include "precision.hpp"

namespace fisherform::detail {

/// In seconds on one core, for a dense matrix of `size` rows. Without a request it is only filled.
inline double extended_time(const WorkingPrecision& precision, const FisherOperator<double>& fisher,
                            Index size, const Request* request) {
  const ActivationData& phi = fisher.weights().traits();
  const auto p = static_cast<double>(size), k = static_cast<double>(fisher.layout().units()),
             n = static_cast<double>(fisher.layout().width());
  const double rows = sample_count(fisher.inputs()) * static_cast<double>(fisher.shape().outputs);
  double algebra = rows * p * p, scalar = rows * (150 * k + 2 * p);
  for (const Component& component : components_of(fisher.inputs())) {
    const bool centred = component.gaussian->centred() && !fisher.shape().bias;
    const double pair = phi.nodes.size() > 1 || phi.evaluate ? 20000 : centred ? 400 : 4000;
    const double unit = phi.nodes.size() > 1 ? 1e6 : 0;
    scalar += k * k * pair / 2 + k * unit + 6 * p * p + 4 * k * n * (component.gaussian->diagonal() ? 10 : n);
    algebra += 5 * k * k * n;
  }
  if (request != nullptr && (request->job == Job::eigenvalues || request->job == Job::eigenpairs)) {
    algebra += p * p * p * (request->job == Job::eigenpairs ? 5 : 0.5);
    scalar += 30 * p * p;
  } else if (request != nullptr) {
    algebra += p * p * (p / 6 + static_cast<double>(request->count));
  }
  return 1e-9 * (algebra * precision.algebra_time + scalar * precision.scalar_time);
}

}  // namespace fisherform::detail
