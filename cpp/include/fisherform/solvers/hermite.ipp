// Conjugate gradients with preconditioners/hermite.hpp, at the size that is expected to be quickest.
#pragma once

#include "list.hpp"
#include "preconditioners/hermite.hpp"

namespace fisherform::detail {

class HermiteSolver final : public Solver {
 public:
  explicit HermiteSolver(const Problem<double>& problem)
      : Solver(Method::cg_hermite), problem_(problem), fisher_(problem.fisher) {}

  double cost(const Request& request) const override {
    constexpr Index most_kinds = 72, least_size = 1000;
    const Layout& layout = fisher_.layout();
    if (request.job != Job::solve || fisher_.samples() != nullptr || kinds_of(layout) > most_kinds)
      return cannot;
    if (request.options.method != Method::cg_hermite &&
        (fisher_.size() < least_size || layout.units() < 2 * layout.width()))
      return cannot;
    if (request.options.digits > double_digits) return last_resort;
    return plan(request).cost;
  }

  std::optional<ResultError> set_up(const Request& request) override {
    const Plan wanted = plan(request);
    const bool same = wanted.rank == plan_.rank && wanted.neighbours == plan_.neighbours &&
                      damping_ == request.options.damping;
    if (!preconditioner_ || !(wanted.reuses || same)) {
      preconditioner_.reset();
      damping_ = request.options.damping;
      preconditioner_.emplace(fisher_, *terms_, wanted.rank, wanted.neighbours, damping_);
    }
    plan_ = wanted;
    return ResultError{};
  }

  Answer apply(const Request& request) override {
    return iterate(problem_, request, *preconditioner_, plan_.iterations, iteration_cost(plan_));
  }

  Metric* metric(const Request& request) override {
    set_up(request);
    return &*preconditioner_;
  }

 private:
  struct Plan {
    Index rank = 0, neighbours = 0;
    double iterations = 0, cost = cannot;
    bool reuses = false;
  };

  double kinds() const { return static_cast<double>(kinds_of(fisher_.layout())); }
  double rows() const { return static_cast<double>(fisher_.layout().augmented_size()); }

  double set_up_cost(const Plan& plan) const {
    const auto rank = static_cast<double>(plan.rank), members = static_cast<double>(plan.neighbours + 1);
    const double gram =
        rank * rank / 2 * (plan.neighbours > 0 ? rows() : rows() * std::min(1.0, 4 / kinds()));
    const double of_a_row =
        kinds() * members * (rank * (0.7 * members + 5) + 150 * members + kinds() * members * members + 500);
    return 1e7 + 1.2 * gram + rows() * of_a_row + rank * rank * rank / 6;
  }

  double iteration_cost(const Plan& plan) const {
    const auto rank = static_cast<double>(plan.rank), members = static_cast<double>(plan.neighbours + 1);
    return sustained_product_cost(fisher_) + rank * rows() * (2 + 30 / kinds()) + 20 * rank * rank +
           rows() * kinds() * 25 * (members + 8);
  }

  bool fits(const Plan& plan) const {
    const auto rank = static_cast<double>(plan.rank), members = static_cast<double>(plan.neighbours + 1);
    return fits_in_memory(2 * sizeof(double) *
                          (rank * (2 * rows() / kinds() + rank) + rows() * kinds() * (members + 10)));
  }

  /// A fit to measurements, good to a factor of 2 or 3. The longest column that is left out stands out
  /// against the damping and the tail's blocks. A kink makes those more nearly diagonal.
  double iterations(const Plan& plan, const SolveOptions& options) const {
    const double blocks = terms_->tail(plan.rank) / rows() / (fisher_.weights().traits().kinked ? 1 : 12);
    const double excess = terms_->next_length(plan.rank) / (options.damping + blocks + 1e-300);
    const double crowding = std::pow(static_cast<double>(fisher_.layout().units()) / 512, 0.25);
    const double coupling =
        plan.neighbours > 0 ? std::pow(4 / static_cast<double>(plan.neighbours), 0.4) : 1 + 11 / kinds();
    return 2 + digits_of(options.rtol) / 8 * crowding * coupling * (10 + 34 * std::pow(excess, 0.42));
  }

  Plan plan(const Request& request) const {
    if (!terms_) terms_.emplace(fisher_);
    const auto count = static_cast<double>(std::max<Index>(request.count, 1));
    Plan best;
    if (preconditioner_ && !request.matrix_free) {  // an estimate must not depend on earlier calls
      // One for another damping is worse by the ratio of the two, at most.
      const double damping = request.options.damping;
      const double ratio = damping == damping_ ? 1 : std::max(damping / damping_, damping_ / damping);
      best = plan_;
      best.reuses = true;
      best.iterations = iterations(best, request.options) * std::sqrt(ratio);
      best.cost = count * best.iterations * iteration_cost(best);
    }
    for (Index rank = 16; rank <= fisher_.size() / 2 + 16; rank += rank / 4) {
      const Index listed = terms_->list(rank);
      Plan trial{terms_->at_gap(listed), 0};
      if (listed == 0 || set_up_cost(trial) > best.cost) break;
      for (const Index neighbours : {0, 3, 6, 10}) {
        trial.neighbours = neighbours;
        trial.iterations = iterations(trial, request.options);
        trial.cost = set_up_cost(trial) + count * trial.iterations * iteration_cost(trial);
        if (trial.cost < best.cost && fits(trial)) best = trial;
      }
      if (listed < rank) break;
    }
    return best;
  }

  Problem<double> problem_;
  FisherOperator<double>& fisher_;
  mutable std::optional<HermiteTerms> terms_;
  std::optional<HermitePreconditioner> preconditioner_;
  Plan plan_;
  double damping_ = 0;
};

FISHERFORM_DEFINE std::unique_ptr<Solver> hermite_solver(const Problem<double>& problem) {
  return std::make_unique<HermiteSolver>(problem);
}

}  // namespace fisherform::detail
