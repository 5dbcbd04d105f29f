// Solves by preconditioned conjugate gradients, one right-hand side at a time.
#pragma once

#include "conjugate_gradient.hpp"
#include "list.hpp"

namespace fisherform::detail {

class IterativeSolver final : public Solver {
 public:
  explicit IterativeSolver(const Problem<double>& problem)
      : Solver(Method::conjugate_gradient), problem_(problem) {}

  double cost(const Request& request) const override {
    constexpr double typical_iterations = 100;
    if (request.job != Job::solve) return cannot;
    if (request.options.digits > double_digits) return last_resort;
    return typical_iterations * iteration_cost(request);
  }

  std::optional<ResultError> set_up(const Request& request) override {
    if (!iteration_ || damping_ != request.options.damping) {
      iteration_.reset();
      damping_ = request.options.damping;
      entries_ = problem_.fisher.entry_error();
      diagonal_ = free_diagonal(problem_.fisher);
      iteration_ = std::make_unique<ConjugateGradient>(problem_.fisher, damping_);
    }
    return ResultError{};
  }

  Answer apply(const Request& request) override {
    const Layout& layout = problem_.fisher.layout();
    const SolveOptions& options = request.options;
    const double affordable = request.budget / iteration_cost(request);
    const Index most = affordable < static_cast<double>(options.max_iterations)
                           ? static_cast<Index>(affordable)
                           : options.max_iterations;
    Answer answer;
    answer.columns.setZero(layout.size(), request.count);
    for (Index column = 0; column < request.count; ++column) {
      const double largest = request.g->col(column).cwiseAbs().maxCoeff();
      if (largest == 0) continue;
      const double scale = std::ldexp(1.0, std::ilogb(largest));  // keeps squares in range, exactly
      const Vector<double> g = request.g->col(column) / scale;
      auto x = answer.columns.col(column);
      layout.scatter(g, augmented_g_);
      const auto report = iteration_->solve(problem_.fisher, augmented_g_, options.rtol, most, augmented_x_);
      layout.gather(augmented_x_, x);
      if (const ResultError error = solution_error(entries_, diagonal_, x, g);
          error.total() > answer.error.total()) {
        answer.error = error;
      }
      x *= scale;
      answer.iterations = std::max(answer.iterations, report.iterations);
      answer.residual = std::max(answer.residual, report.residual);
    }
    if (!(answer.residual <= options.rtol)) {
      answer.failure = text("conjugate gradients reached a residual of ", answer.residual, " in ",
                            answer.iterations, " iterations, not rtol = ", options.rtol,
                            ". Pass a larger damping, rtol or max_iterations, or use the Cholesky method");
    }
    return answer;
  }

 private:
  /// Of one iteration for every right-hand side. The preconditioner costs as much as the product.
  double iteration_cost(const Request& request) const {
    return 2 * product_cost(problem_.fisher) * static_cast<double>(std::max<Index>(request.count, 1));
  }

  Problem<double> problem_;
  std::unique_ptr<ConjugateGradient> iteration_;
  double damping_ = 0;
  EntryError<double> entries_;
  Vector<double> diagonal_, augmented_g_, augmented_x_;
};

FISHERFORM_DEFINE std::unique_ptr<Solver> iterative_solver(const Problem<double>& problem) {
  return std::make_unique<IterativeSolver>(problem);
}

}  // namespace fisherform::detail
