// What a Fisher holds.
#pragma once

#include "../solvers/choice.hpp"
#include "fisher.hpp"

namespace fisherform::detail {

struct FisherState {
  FisherOperator<double> fisher;
  SolverChoice choice{fisher};
  FreeProduct product;

  FisherState(const Network& network, Inputs inputs, Mask free)
      : fisher(weights_of(network), std::move(inputs), std::move(free)) {
    fisher.reserve_for_updates();
  }
};

}  // namespace fisherform::detail
