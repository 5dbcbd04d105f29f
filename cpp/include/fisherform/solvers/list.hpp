// The solvers that the automatic choice has. Each is defined in the .ipp file of its name.
#pragma once

#include <vector>

#include "solver.hpp"

namespace fisherform::detail {

template <class T>
std::unique_ptr<Solver> direct_solver(const Problem<T>& problem);
template <class T>
std::unique_ptr<Solver> spectrum_solver(const Problem<T>& problem);
template <class T>
std::unique_ptr<Solver> split_solver(const Problem<T>& problem);
std::unique_ptr<Solver> low_rank_solver(const Problem<double>& problem);
std::unique_ptr<Solver> hermite_solver(const Problem<double>& problem);
std::unique_ptr<Solver> kronecker_solver(const Problem<double>& problem);
std::unique_ptr<Solver> row_space_solver(const Problem<double>& problem);
std::unique_ptr<Solver> lanczos_solver(const Problem<double>& problem);

using Solvers = std::vector<std::unique_ptr<Solver>>;

/// Of two that cost the same, the earlier is tried first.
template <class T>
Solvers solvers_for(const Problem<T>& problem) {
  Solvers all;
  all.reserve(8);
  all.push_back(split_solver(problem));
  all.push_back(direct_solver(problem));
  all.push_back(spectrum_solver(problem));
  if constexpr (std::is_same_v<T, double>) {
    all.push_back(row_space_solver(problem));
    all.push_back(low_rank_solver(problem));
    all.push_back(hermite_solver(problem));
    all.push_back(kronecker_solver(problem));
    all.push_back(lanczos_solver(problem));
  }
  return all;
}

}  // namespace fisherform::detail
