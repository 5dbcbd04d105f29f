// With many units on few inputs F is numerically of low rank. Once F = L·Lᵀ + R has a negligible R, L
// answers everything (gram_factor.hpp): a solution is off by at most tr R/λ of itself, logdet by as much,
// and the eigenvalues by tr R in all. Short of that, L·Lᵀ + λI preconditions conjugate gradients. The
// measured decay of tr R decides which it is to be, or whether to leave the request to another solver.
#pragma once

#include "iterative.hpp"
#include "list.hpp"
#include "low_rank_factor.hpp"

namespace fisherform::detail {

/// The depth log(tr F/tr R) against the rank. It grows as a power of the rank, about 1.3/n for a smooth
/// activation on n inputs, and more slowly for a kinked one.
class TailDecay {
 public:
  void record(Index rank, double depth) {
    const auto at = static_cast<double>(rank);
    while (!points_.empty() && points_.back().first >= at) points_.pop_back();
    if (rank > 0) points_.emplace_back(at, std::max(depth, 1e-3));
  }

  bool known() const { return !points_.empty(); }

  double power() const {
    const auto [rank, depth] = points_.back();
    auto earlier = points_.rbegin();
    while (earlier != points_.rend() && earlier->first > rank / 2) ++earlier;
    if (earlier == points_.rend()) return 0.5;
    return std::clamp(std::log(depth / earlier->second) / std::log(rank / earlier->first), 0.05, 1.0);
  }

  double depth_at(double rank) const {
    return points_.back().second * std::pow(rank / points_.back().first, power());
  }
  double rank_for(double depth) const {
    return points_.back().first * std::pow(depth / points_.back().second, 1 / power());
  }

 private:
  std::vector<std::pair<double, double>> points_;
};

class LowRankSolver final : public Solver, private Preconditioner {
 public:
  explicit LowRankSolver(const Problem<double>& problem) : problem_(problem), fisher_(problem.fisher) {}

  Method method() const override { return plan_.direct ? Method::low_rank : Method::cg_low_rank; }
  bool serves(Method asked) const override {
    return asked == Method::low_rank || asked == Method::cg_low_rank || asked == Method::conjugate_gradient;
  }

  double cost(const Request& request) const override {
    constexpr Index least_size = 400;
    const Method asked = request.options.method;
    const Layout& layout = fisher_.layout();
    const Index rows = static_cast<Index>(sample_count(fisher_.inputs())) * layout.shape().outputs;
    if (request.job == Job::inverse || !(request.spectral() || request.options.damping > 0)) return cannot;
    if (asked != Method::low_rank && asked != Method::cg_low_rank &&
        (fisher_.size() < least_size || (rows > 0 && rows < least_size) ||
         layout.units() < 2 * layout.width())) {
      return cannot;
    }
    if (request.options.digits > double_digits) return last_resort;
    if (decay_.known()) return plan(request).cost;
    // As if the quadratic functions were all: only a trial can tell.
    return set_up_cost(std::min(size(), 16 + square(static_cast<double>(layout.width())) / 2));
  }

  std::optional<ResultError> set_up(const Request& request) override {
    try {
      return factorise(request) ? error(request) : std::nullopt;
    } catch (...) {
      factor_.reset();
      throw;
    }
  }

  Answer apply(const Request& request) override {
    if (request.spectral()) return factor_->spectrum(request, factor_->entries(), problem_.services);
    if (!plan_.direct) return iterate(problem_, request, *this, plan_.iterations, iteration_cost(done()));
    Answer answer;
    answer.error = *error(request);
    // R is nearly orthogonal to the range of L, so logdet is near the top of its interval.
    answer.logdet =
        factor_->logdet() + (factor_->exhausted() ? 0 : factor_->remainder() / request.options.damping);
    if (request.job == Job::solve) answer.columns = factor_->solve(*request.g, 1e-3);
    return answer;
  }

 private:
  struct Plan {
    double rank = 0, cost = cannot, iterations = 0;
    bool direct = true;
  };

  void precondition(const Vector<double>& residual, Vector<double>& z) override {
    z = residual;
    factor_->solve(Eigen::Map<Matrix<double>>(z.data(), 1, z.size()), 0);
  }

  double size() const { return static_cast<double>(fisher_.size()); }
  double done() const { return factor_ ? static_cast<double>(factor_->search().rank()) : 0; }
  /// Of the rows among which pivots are sought.
  double searched_size() const {
    const double share = 1.2 * LowRankFactor::pool_size / static_cast<double>(fisher_.layout().units());
    return LowRankFactor::pooled(fisher_) ? share * size() : size();
  }
  double columns_cost(double rank) const {
    return rank * (0.7 * rank + 40 + EntryColumns::entry_cost(fisher_));
  }
  double set_up_cost(double rank) const {
    if (rank <= done() && factor_->completed(false)) return 0;
    const double spent = LowRankFactor::pooled(fisher_) ? 0 : columns_cost(done());
    return size() * (columns_cost(rank) - spent + rank * rank / 2) + rank * (rank * rank / 6 + 2e5);
  }
  double iteration_cost(double rank) const { return sustained_product_cost(fisher_) + 24 * rank * size(); }
  bool fits(double rank, bool kept) const {
    const double rows = kept ? size() : searched_size();
    return (rank <= done() && !kept) ||
           fits_in_memory(sizeof(double) * rank * (1.5 * rows + (kept ? 4 : 20) * rank));
  }

  /// The tr R that makes L exact enough for a request, or 0 if that is wherever rounding ends it.
  double goal(const Request& request) const {
    const double damping = request.options.damping;
    if (request.job == Job::solve) return std::min(request.options.rtol, six_digits) * damping;
    if (request.job != Job::logdet) return 1e-9 * damping * std::min(1.0, trace_ / (damping + trace_));
    // logdet − size·log λ lies between these two. It may be anywhere near 0 unless both leave the same sign.
    const double base = size() * std::log(damping), least = std::log1p(trace_ / damping);
    const double rank = std::min(size(), std::max(4 * done(), 100.0));
    const double most = rank * std::log1p(trace_ / damping / rank);
    return 1e-10 * damping * std::max({base + least, -base - most, 1e-3 * std::min(1.0, least)});
  }

  Plan plan(const Request& request) const {
    const Method asked = request.options.method;
    const auto count = static_cast<double>(request.count);
    const double damping = request.options.damping, rtol = request.options.rtol;
    const bool pooled = LowRankFactor::pooled(fisher_), exhausted = factor_ && factor_->search().exhausted();
    const bool solve = request.job == Job::solve;
    Plan best;
    if (asked == Method::automatic || asked == Method::low_rank) {
      // A pool flatters the remainder.
      const double wanted = goal(request) / (pooled ? 30 : 1) / trace_;
      const bool reached =
          exhausted || (factor_ && factor_->search().remainder() <= wanted * factor_->search().trace());
      const double needed = decay_.rank_for(-std::log(std::max(wanted, 4 * epsilon<double>())));
      const double rank = reached ? done() : std::max(std::min(needed, size()), done() + 1);
      const double passes = request.job == Job::eigenpairs ? 1 : solve ? 3 : 0;
      double cost =
          set_up_cost(rank) + passes * size() * (rank * (12 + count) + (pooled ? columns_cost(rank) : 0));
      if (request.spectral()) cost += GramFactor::spectrum_cost(request, rank, size());
      constexpr double finest = 1e-13;  // the backward error that needs no check
      if (fits(rank, !pooled) && !(solve && rtol < finest)) best = {rank, cost, 0, true};
    }
    if (!solve || asked == Method::low_rank) return best;
    for (double rank = done() > 0 ? done() : 8; rank <= size() && (rank <= done() || !exhausted);
         rank *= 1.15) {
      const double depth = decay_.depth_at(rank), set_up = set_up_cost(rank);
      if (set_up > best.cost || !fits(rank, true)) break;
      // The largest eigenvalue of R is about what one more pivot takes from its trace.
      const double largest = trace_ * std::exp(-depth) * std::min(1.0, decay_.power() * depth / rank);
      const double iterations = iterations_for(1 + largest / damping, rtol);
      const double cost = set_up + count * iterations * iteration_cost(rank);
      if (cost < best.cost && iterations <= static_cast<double>(request.options.max_iterations))
        best = {std::floor(rank), cost, iterations, false};
    }
    return best;
  }

  /// Adds pivots until there are those of the best plan, or it is plain that no plan is worth its cost.
  bool search(const Request& request) {
    constexpr double patience = 0.03, longest_trial = 2e10, least_trial = 40;
    const Stage stage("low-rank pivots");
    PivotedColumns& pivoted = factor_->search();
    while (true) {
      decay_.record(pivoted.rank(),
                    std::log(pivoted.trace() / std::max(pivoted.remainder(), 1e-30 * pivoted.trace())));
      plan_ = pivoted.rank() > 0 ? plan(request) : Plan{};
      const bool hopeless = !(plan_.cost < request.budget);
      if (plan_.cost < cannot && plan_.rank <= done()) return !hopeless;
      if (pivoted.exhausted()) return false;
      const double spent =
          searched_size() * columns_cost(done()) * (plan_.cost > 30 * request.budget ? 6 : 1);
      if (hopeless && done() >= least_trial && spent > std::min(patience * request.budget, longest_trial))
        return false;
      if (!hopeless) stage.reach(columns_cost(done()), columns_cost(plan_.rank));
      pivoted.extend(hopeless ? pivoted.rank() : static_cast<Index>(plan_.rank - done()));
    }
  }

  bool factorise(const Request& request) {
    if (!factor_) factor_.emplace(fisher_);
    trace_ = factor_->diagonal().sum();
    constexpr int most_pools = 4;
    for (int attempt = 1; search(request); ++attempt) {
      factor_->complete(!plan_.direct);
      if (!request.spectral()) factor_->damp(request.options.damping);
      if (!plan_.direct || factor_->exhausted() || factor_->remainder() <= goal(request)) return true;
      if (attempt == most_pools || !LowRankFactor::pooled(fisher_)) break;
      factor_->widen_pool();
    }
    if (factor_->rank() == 0) factor_.reset();  // a failed trial leaves only its decay
    return false;
  }

  /// Nothing if a dense factor would be more accurate, and can be afforded.
  std::optional<ResultError> error(const Request& request) const {
    if (request.spectral() || !plan_.direct) return ResultError{};
    // Most directions have only the damping to oppose an error in the entries.
    const double damping = request.options.damping, largest = largest_entry(factor_->scales());
    const EntryError<double> entries{1, {}, factor_->entries().distortion};
    ResultError found =
        result_error(entries, fisher_.size(), largest / damping,
                     [&](const Vector<double>& errors) { return largest_entry(errors) / damping; });
    if (request.job == Job::logdet) {  // nine digits of a large sum are enough
      const ResultError absolute = std::exchange(found, {});
      found.add(1 / std::max(1.0, 1e-3 * std::abs(factor_->logdet())), absolute);
    }
    // A dense factor is indifferent to the scale of each parameter. That helps it if few are large.
    constexpr double affordable = 1e12;
    const Index large = (factor_->diagonal().array() > 1e-4 * largest).count();
    if (found.rounding > six_digits && large <= factor_->rank() && request.budget < affordable) return {};
    return found;
  }

  Problem<double> problem_;
  FisherOperator<double>& fisher_;
  std::optional<LowRankFactor> factor_;
  TailDecay decay_;
  Plan plan_;
  double trace_ = 0;
};

FISHERFORM_DEFINE std::unique_ptr<Solver> low_rank_solver(const Problem<double>& problem) {
  return std::make_unique<LowRankSolver>(problem);
}

}  // namespace fisherform::detail
