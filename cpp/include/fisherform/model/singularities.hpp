// The paper's indices of the overlap and opposite singularities, for every pair of hidden units.
#pragma once

#include "network.hpp"

namespace fisherform::detail {

/// h1 = ½‖J_i − J_j‖² and h2 = ½‖J_i + J_j‖², where a bias counts as one more entry of J_i.
std::pair<Matrix<double>, Matrix<double>> pair_indices(const Network& network);

}  // namespace fisherform::detail
