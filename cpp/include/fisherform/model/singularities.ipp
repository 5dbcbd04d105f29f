#pragma once

#include "../support/memory.hpp"
#include "../support/parallel.hpp"
#include "singularities.hpp"

namespace fisherform::detail {

/// They are summed from differences: a Gram matrix would lose the small ones.
FISHERFORM_DEFINE std::pair<Matrix<double>, Matrix<double>> pair_indices(const Network& network) {
  const Index k = network.shape().units;
  require_memory("the table of h1 and h2", k, k, 3 * sizeof(double),
                 "pass a network with fewer hidden units");
  const Weights<double> weights = weights_of(network);
  const auto J = weights.first().topRows(k);
  Matrix<double> h1(k, k), h2(k, k);
  parallel_for(k, threads_for(static_cast<double>(k * J.size())), [&](Index i, int) {
    for (Index j = 0; j < k; ++j) {
      h1(i, j) = (J.row(i) - J.row(j)).squaredNorm() / 2;
      h2(i, j) = (J.row(i) + J.row(j)).squaredNorm() / 2;
    }
  });
  return {std::move(h1), std::move(h2)};
}

}  // namespace fisherform::detail
