// Solves, the inverse and the log-determinant from a Cholesky factor of the dense matrix.
#pragma once

#include "cholesky.hpp"
#include "list.hpp"

namespace fisherform::detail {

/// An automatic solve has other ways than a factor that is too large.
inline bool may_factor(const Request& request, Index size) {
  constexpr Index largest = 16000, always = 1500;
  if (request.job != Job::solve || request.options.method != Method::automatic || size <= always) return true;
  return !request.rough && size <= largest &&
         fits_in_memory(2 * sizeof(double) * square(static_cast<double>(size)));
}

template <class T>
class DirectSolver final : public Solver {
 public:
  explicit DirectSolver(const Problem<T>& problem) : Solver(Method::cholesky), problem_(problem) {}

  double cost(const Request& request) const override {
    if (request.job == Job::eigenvalues || request.job == Job::eigenpairs) return cannot;
    const Index size = problem_.fisher.size();
    const auto p = static_cast<double>(size);
    const double substitution = p * p * static_cast<double>(request.count);
    if (factored(request)) return substitution;
    if (!request.may_form(size) || !may_factor(request, size)) return cannot;
    return fill_cost(size, problem_.fisher.inputs()) + p * p * p / 4 +
           substitution;  // p³/6 at 2/3 of the pace
  }

  std::optional<ResultError> set_up(const Request& request) override {
    if (factored(request)) return error_;
    factor_.reset();
    damping_ = request.options.damping;
    const EntryError<T> entries = problem_.fisher.entry_error();
    Matrix<T> matrix = problem_.fisher.dense();
    logdet_shift_ = problem_.scalings.damp_and_pin(matrix, damping_);
    Cholesky<T> factor(std::move(matrix), 0, request.last);
    error_ = factor.error(entries);
    factor_.emplace(std::move(factor));
    return error_;
  }

  Answer apply(const Request& request) override {
    Answer answer;
    answer.error = error_;
    answer.norm = factor_->norm();
    if (request.job == Job::logdet) {
      answer.logdet = factor_->logdet() + logdet_shift_;
      return answer;
    }
    if (request.job == Job::inverse) {
      answer.columns.setIdentity(problem_.fisher.size(), problem_.fisher.size());
    } else {
      answer.columns = *request.g;
    }
    factor_->solve(answer.columns.data(), answer.columns.cols());
    return answer;
  }

  const Cholesky<T>& factor() const { return *factor_; }
  bool factored(const Request& request) const {
    return factor_ && damping_ == request.options.damping && (factor_->usable() || !request.last);
  }

 private:
  Problem<T> problem_;
  std::optional<Cholesky<T>> factor_;
  double damping_ = 0, logdet_shift_ = 0;
  ResultError error_;
};

template <class T>
std::unique_ptr<Solver> direct_solver(const Problem<T>& problem) {
  return std::make_unique<DirectSolver<T>>(problem);
}

}  // namespace fisherform::detail
