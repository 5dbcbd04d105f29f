// Conjugate gradients with preconditioners/two_level.hpp, which is at its best with many inputs.
#pragma once

#include "../support/progress.hpp"
#include "list.hpp"
#include "preconditioners/kronecker_metric.hpp"
#include "preconditioners/two_level.hpp"

namespace fisherform::detail {

class KroneckerSolver final : public Solver {
 public:
  explicit KroneckerSolver(const Problem<double>& problem)
      : Solver(Method::cg_kronecker), problem_(problem) {}

  double cost(const Request& request) const override {
    if (request.job != Job::solve) return cannot;
    constexpr Index small = 100;  // for which even the estimate would take longer than a dense factor
    if (request.options.digits > double_digits || problem_.fisher.size() < small) return last_resort;
    // An undamped candidate step is not worth trying for where the units make F all but singular.
    if (request.rough && request.options.damping == 0 &&
        iterations(request.options) > 4 * static_cast<double>(request.options.max_iterations))
      return cannot;
    const double set_up = ready(request) && !request.matrix_free ? 0 : TwoLevel::set_up_cost(problem_.fisher);
    return set_up + static_cast<double>(std::max<Index>(request.count, 1)) * iterations(request.options) *
                        iteration_cost();
  }

  std::optional<ResultError> set_up(const Request& request) override {
    if (!ready(request)) {
      const Stage stage("Kronecker preconditioner");
      preconditioner_.reset();
      damping_ = request.options.damping;
      if (!axes_ && PrincipalAxes::pay(problem_.fisher)) axes_.emplace(problem_.fisher, services());
      preconditioner_.emplace(problem_.fisher, axes_ ? &*axes_ : nullptr, damping_, services());
    }
    return ResultError{};
  }

  Answer apply(const Request& request) override {
    return iterate(problem_, request, *preconditioner_, iterations(request.options), iteration_cost());
  }

  Metric* metric(const Request& request) override {
    const Stage stage("Kronecker preconditioner");
    if (!metric_) metric_.emplace(problem_);
    metric_->damp(request.options.damping);
    return &*metric_;
  }

 private:
  /// Loading the host's eigensolver would take longer than a solve with small factors.
  Services services() const {
    const Layout& layout = problem_.fisher.layout();
    return std::max(layout.units(), layout.width()) > 600 && std::min(layout.units(), layout.width()) > 200
               ? problem_.services
               : Services{};
  }
  bool ready(const Request& request) const { return preconditioner_ && damping_ == request.options.damping; }
  double iteration_cost() const {
    return TwoLevel::apply_cost(problem_.fisher) + sustained_product_cost(problem_.fisher);
  }

  /// A fit to measurements. F strays from a Kronecker product as the units crowd the inputs' effective
  /// dimensions, though less so with a kink, and only as far down as the damping.
  double iterations(const SolveOptions& options) const {
    const FisherOperator<double>& fisher = problem_.fisher;
    const auto k = static_cast<double>(fisher.layout().units());
    double dimensions = static_cast<double>(fisher.layout().width()) / 2, variance = 1;
    if (fisher.samples() == nullptr) {
      const GaussianData& gaussian = *components_of(fisher.inputs())[0].gaussian;
      const double squares =
          gaussian.diagonal() ? gaussian.variances.squaredNorm() : gaussian.covariance.squaredNorm();
      variance = gaussian.variances.mean();
      dimensions = std::max(1.0, square(gaussian.variances.sum()) / (squares + 1e-300));
    }
    double crowded = 390 * std::pow(k, 0.8) / std::pow(dimensions, 1.75);
    if (fisher.weights().traits().kinked) crowded = std::min(crowded, k / 4);
    if (!CoarseSpace::affordable(fisher.layout())) crowded = 3 * crowded + 100;
    const double typical = variance * fisher.weights().second().squaredNorm() / k + 0.3;
    const double by_damping = std::sqrt(options.damping / typical) / 5;
    return 2 + digits_of(options.rtol) / 8 * (22 + 1 / (1 / crowded + by_damping));
  }

  Problem<double> problem_;
  std::optional<PrincipalAxes> axes_;
  std::optional<TwoLevel> preconditioner_;
  std::optional<KroneckerMetric> metric_;
  double damping_ = 0;
};

FISHERFORM_DEFINE std::unique_ptr<Solver> kronecker_solver(const Problem<double>& problem) {
  return std::make_unique<KroneckerSolver>(problem);
}

}  // namespace fisherform::detail
