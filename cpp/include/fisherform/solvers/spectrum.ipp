// Eigenvalues and eigenvectors of the dense matrix.
#pragma once

#include "diagonalise.hpp"
#include "list.hpp"

namespace fisherform::detail {

template <class T>
class SpectrumSolver final : public Solver {
 public:
  explicit SpectrumSolver(const Problem<T>& problem) : problem_(problem) {}

  double cost(const Request& request) const override {
    if (request.job != Job::eigenvalues && request.job != Job::eigenpairs) return cannot;
    const Index size = problem_.fisher.size();
    const auto p = static_cast<double>(size);
    if (!request.may_form(size)) return cannot;
    if (!fits_in_memory(p * p * entry_bytes(request))) return last_resort;
    return fill_cost(size, problem_.fisher.inputs()) + (request.job == Job::eigenpairs ? 6 : 3) * p * p * p;
  }

  Answer apply(const Request& request) override {
    const Index size = problem_.fisher.size();
    const bool vectors = request.job == Job::eigenpairs;
    require_dense_fits(size, entry_bytes(request));
    Matrix<T> matrix = problem_.fisher.dense();
    const Vector<T> values = diagonalise(matrix, vectors, problem_.services);
    Answer answer = spectrum_answer(request, size, values, problem_.fisher.entry_error());
    if (!vectors) return answer;
    answer.columns.resize(size, request.count);
    const T* const wanted = &matrix(size - request.count, 0);
    for (Index at = 0; at < answer.columns.size(); ++at)
      answer.columns.data()[at] = static_cast<double>(wanted[at]);
    return answer;
  }

 private:
  static double entry_bytes(const Request& request) {
    return (request.job == Job::eigenpairs ? 3 : 2) * sizeof(T);
  }

  Problem<T> problem_;
};

template <class T>
std::unique_ptr<Solver> spectrum_solver(const Problem<T>& problem) {
  return std::make_unique<SpectrumSolver<T>>(problem);
}

}  // namespace fisherform::detail
