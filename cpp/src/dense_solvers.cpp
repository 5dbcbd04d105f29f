#include <fisherform/solvers/direct.ipp>
#include <fisherform/solvers/spectrum.ipp>
#include <fisherform/solvers/split.ipp>

namespace fisherform::detail {

template std::unique_ptr<Solver> direct_solver(const Problem<double>&);
template std::unique_ptr<Solver> spectrum_solver(const Problem<double>&);
template std::unique_ptr<Solver> split_solver(const Problem<double>&);

}  // namespace fisherform::detail
