#pragma once

#include "../support/parallel.hpp"
#include "choice.hpp"
#include "precision_time.hpp"

namespace fisherform::detail {

/// Up to this many free parameters every precision is automatic, however long it takes.
inline constexpr Index always_extended = 200;

FISHERFORM_DEFINE void SolverChoice::use(const ExtendedPrecision& extended) {
  extended_ = &extended;
  forget();
}

FISHERFORM_DEFINE void SolverChoice::forget() {
  level_ = 0;
  rungs_.clear();
  solvers_.clear();
  scalings_.reset();
  degeneracy_.reset();
  plainly_regular_ = false;
}

FISHERFORM_DEFINE const Degeneracy& SolverChoice::degeneracy() {
  if (!degeneracy_) degeneracy_.emplace(fisher_.weights(), fisher_.layout(), fisher_.inputs());
  if (!degeneracy_->countable() || plainly_regular_) return *degeneracy_;
  // A factor in double, which is kept for later, mostly shows that there is nothing more to count.
  if (degeneracy_->nullity() == scalings().count()) {
    Request request{Job::logdet, {}};
    request.last = false;
    level_ = 0;
    plainly_regular_ =
        cheapest(request, [](const ResultError& error) { return error.total() < 0.01; }).has_value();
  }
  if (!plainly_regular_) degeneracy_->count_exactly(fisher_.weights(), fisher_.layout(), fisher_.inputs());
  return *degeneracy_;
}

FISHERFORM_DEFINE const ScalingDirections& SolverChoice::scalings() {
  if (!scalings_) scalings_.emplace(fisher_.weights(), fisher_.layout());
  return *scalings_;
}

/// The highest level for a request, or without one for the entries of F.
FISHERFORM_DEFINE std::size_t SolverChoice::top_level(int digits, const Request* request) {
  std::size_t level = 0;
  if (digits > 0) {
    constexpr int quadruple = 33;  // for which double-double stands
    while (level + 1 < levels() && digits_at(level) < (digits == quadruple ? digits - 1 : digits)) ++level;
    return level;
  }
  Index size = fisher_.size();
  if (size <= always_extended) return levels() - 1;
  if (request != nullptr) {
    for (const auto& solver : solvers_in_double()) {
      if (solver->dense_size() < size && solver->cost(*request) < cannot) size = solver->dense_size();
    }
  }
  constexpr double patience = 1.2;  // seconds
  while (level + 1 < levels() && extended_time(extended_->rungs_[level], fisher_, size, request) <= patience)
    ++level;
  return level;
}

/// The error that is not worth more digits.
FISHERFORM_DEFINE double SolverChoice::safe_error(const Request& request) const {
  // Unasked, a large matrix takes them only in place of a warning.
  if (request.options.digits == 0 && fisher_.size() > always_extended)
    return request.job == Job::solve || request.job == Job::inverse ? four_digits : six_digits;
  // In the worst case, one input and frozen output weights, the growth counts twice.
  return six_digits / (4 * fisher_.rounding_growth());
}

FISHERFORM_DEFINE Rung& SolverChoice::rung() {
  while (rungs_.size() < level_) rungs_.push_back(extended_->rungs_[rungs_.size()].rebuild(problem()));
  return *rungs_[level_ - 1];
}

FISHERFORM_DEFINE Solvers& SolverChoice::solvers_in_double() {
  if (solvers_.empty()) solvers_ = solvers_for(problem());
  return solvers_;
}

FISHERFORM_DEFINE Solvers& SolverChoice::solvers() {
  return level_ > 0 ? rung().solvers() : solvers_in_double();
}

/// Whether more digits are needless or useless. `below` is the error one level down.
FISHERFORM_DEFINE bool SolverChoice::settles(const ResultError& error, const ResultError& below,
                                             double safe) {
  lasting_ = lasting_part(error, below);
  if (error.rounding + error.floor <= safe && error.total() <= std::max(safe, six_digits)) return true;
  return lasting_ > 0 && error.total() - lasting_ <= std::max(safe, lasting_);
}

/// What comes from approximating the activation, and does not fall with more digits. A custom function's
/// values are only double. For any other that shows on the way up.
FISHERFORM_DEFINE double SolverChoice::lasting_part(const ResultError& error,
                                                    const ResultError& below) const {
  const ActivationData& phi = fisher_.weights().traits();
  const auto stays = [&](double now, double before) {
    return phi.evaluate || (phi.expansion_error > 0 && before > 0 && now > before / 2) ? now : 0;
  };
  return stays(error.floor, below.floor) + stays(error.distortion, below.distortion);
}

/// Tries the solvers of the current level by rising cost, until one neither declines nor fails. Returns
/// nothing if none applies, or if a set-up already shows an error that is not `enough`.
template <class Enough>
std::optional<Answer> SolverChoice::cheapest(Request& request, const Enough& enough) {
  const Solvers& all = solvers();
  std::vector<double> costs(all.size(), cannot);
  for (std::size_t s = 0; s < all.size(); ++s) {
    if (request.options.method == Method::automatic || all[s]->serves(request.options.method))
      costs[s] = all[s]->cost(request);
    if (costs[s] > request.limit) costs[s] = cannot;
  }
  std::optional<Answer> best;
  for (auto next = std::min_element(costs.begin(), costs.end()); *next < cannot;) {
    Solver& solver = *all[next - costs.begin()];
    *next = cannot;
    next = std::min_element(costs.begin(), costs.end());
    request.budget = std::min(*next, request.limit);
    const std::optional<ResultError> known = solver.set_up(request);
    if (!known) continue;
    if (!enough(*known)) return {};
    Answer answer = solver.apply(request);
    if (best && !answer.failure.empty() && best->residual <= answer.residual) continue;
    best = std::move(answer);
    solver_ = &solver;
    if (best->failure.empty()) break;
  }
  if (best && !best->failure.empty() && best->cut_short) {  // in favour of solvers that did no better
    request.budget = cannot;
    best = solver_->apply(request);
  }
  return best;
}

/// Climbs from double until the error settles, or no more digits are allowed.
FISHERFORM_DEFINE Answer SolverChoice::answer(Request request) {
  const Method method = request.options.method;
  const std::size_t top = method == Method::automatic || method == Method::cholesky
                              ? top_level(request.options.digits, &request)
                              : 0;
  const double safe = safe_error(request);
  std::optional<Answer> held;
  ResultError below;
  for (level_ = 0;; ++level_) {
    request.last = level_ == top;
    const auto enough = [&](const ResultError& error) {
      error_ = error;
      settled_ = settles(error, below, safe);
      return settled_ || request.last;
    };
    if (std::optional<Answer> found = cheapest(request, enough)) {
      if (enough(found->error) || !found->failure.empty()) return std::move(*found);
      held = std::move(found);
    }
    if (request.last) break;
    below = error_;
  }
  if (!held) reject("the method that was asked for does not apply to this matrix: use the automatic choice");
  return std::move(*held);
}

FISHERFORM_DEFINE std::optional<Answer> SolverChoice::exact(Request request, double limit) {
  request.matrix_free = true;
  request.limit = std::max(limit, trifle);
  level_ = 0;
  return cheapest(request, [](const ResultError&) { return true; });
}

FISHERFORM_DEFINE Solver& SolverChoice::named(Method method) {
  level_ = 0;
  return **std::find_if(solvers().begin(), solvers().end(),
                        [&](const auto& solver) { return solver->serves(method); });
}

FISHERFORM_DEFINE Solver& SolverChoice::estimator(const Request& request) {
  Solver &hermite = named(Method::cg_hermite), &kronecker = named(Method::cg_kronecker);
  return hermite.cost(request) < kronecker.cost(request) ? hermite : kronecker;
}

FISHERFORM_DEFINE void SolverChoice::require_solvable(double damping) {
  if (damping > 0 || !singular()) return;
  throw SingularFisherError("the Fisher matrix is singular: " + degeneracy().causes() +
                            ". Pass a positive damping, or freeze the redundant parameters with free");
}

inline void require_no_overflow(const Eigen::MatrixXd& solutions) {
  if (solutions.allFinite()) return;
  throw SingularFisherError(
      "the Fisher matrix is so close to singular that the solution overflows. Pass a larger damping");
}

/// Holds a direct solve to rtol on the backward error, with one step of refinement where it is missed.
FISHERFORM_DEFINE void SolverChoice::refine(Request request, Answer& answer) {
  const SolveOptions& options = request.options;
  const double guaranteed =
      10 * static_cast<double>(fisher_.size()) * epsilon<double>() * fisher_.rounding_growth();
  if (options.rtol >= guaranteed && answer.error.total() <= four_digits) return;
  const Columns& g = *request.g;
  FreeProduct product;
  Vector<double> x, residual(g.rows());
  const Columns correct(residual);
  request.g = &correct;
  request.count = 1;
  for (Index column = 0; column < g.cols(); ++column) {
    check_interrupt();
    const auto backward_error = [&] {
      x = answer.columns.col(column);
      product(fisher_, x, residual);
      residual = g.col(column) - residual - options.damping * x;
      scalings().project(residual.data());
      const double norm = residual.blueNorm();
      return norm == 0 ? 0 : norm / (answer.norm * x.blueNorm() + Vector<double>(g.col(column)).blueNorm());
    };
    if (backward_error() <= options.rtol) continue;
    Eigen::MatrixXd correction = solver_->apply(request).columns;
    require_no_overflow(correction);
    scalings().project(correction.data());
    answer.columns.col(column) += correction.col(0);
    answer.residual = std::max(answer.residual, backward_error());
  }
  if (answer.residual <= options.rtol) return;
  answer.failure = text("the direct solve reached a backward error of ", answer.residual,
                        ", not rtol = ", options.rtol, ", which is below rounding error. Pass a larger rtol");
}

FISHERFORM_DEFINE Solution SolverChoice::solve(Request request, const Columns& g) {
  const double damping = request.options.damping;
  require_solvable(damping);
  const ScalingDirections& Z = scalings();
  Eigen::MatrixXd projected;
  if (Z.count() > 0) projected = g;
  for (Index column = 0; column < projected.cols(); ++column) Z.project(&projected(0, column));
  const Columns projected_view(projected);
  request.g = Z.count() > 0 ? &projected_view : &g;
  request.count = g.cols();
  Answer found = answer(request);
  require_no_overflow(found.columns);
  for (Index column = 0; column < projected.cols(); ++column) Z.project(&found.columns(0, column));
  if (found.norm > 0) refine(request, found);
  if (damping > 0 && Z.count() > 0) {
    for (Index column = 0; column < g.cols(); ++column)
      Z.add_damped_part(g.col(column).data(), damping, &found.columns(0, column));
    require_no_overflow(found.columns);
  }
  if (!found.failure.empty()) throw ConvergenceError(found.failure, std::move(found.columns), found.residual);
  details_ = {solver_->method(), found.backward};
  return {std::move(found.columns), family_of(details_.method), found.iterations,
          found.error.total() <= four_digits};
}

FISHERFORM_DEFINE Solution SolverChoice::solve(const Columns& g, const SolveOptions& options) {
  return solve(Request{Job::solve, options}, g);
}

FISHERFORM_DEFINE std::optional<Vector<double>> SolverChoice::direction(const VectorView& g, double damping,
                                                                        bool candidate) {
  if ((g.array() == 0).all()) return Vector<double>(g);
  constexpr Index costly_factor = 1500;
  Request request{Job::solve, {damping, 1e-8}};
  request.options.digits = double_digits;
  request.rough = candidate && fisher_.size() > costly_factor;
  if (request.rough) {
    request.options.rtol = 1e-4;
    request.options.max_iterations = 150;
    if (damping == 0 && named(Method::cg_kronecker).cost(request) == cannot) return {};
  }
  try {
    Solution solution = solve(request, g);
    if (!solution.resolved && !candidate && fisher_.size() <= always_extended && levels() > 1) {
      // A hundred digits of an approximated activation take seconds, which is too long for one step.
      constexpr int double_double = 32;
      request.options.digits = fisher_.weights().traits().expansion_error > 0 ? double_double : 0;
      solution = solve(request, g);
    }
    return Vector<double>(solution.x.col(0));
  } catch (const SingularFisherError&) {
    return {};
  } catch (const ConvergenceError& error) {
    if (!candidate || damping == 0) return {};
    return Vector<double>(error.best.col(0));  // the last candidate: a rough direction is better than none
  }
}

FISHERFORM_DEFINE Answer SolverChoice::inverse(double damping, int digits) {
  require_solvable(damping);
  const Index size = fisher_.size();
  Request request{Job::inverse, {damping}, size};
  request.options.digits = digits;
  Answer found = answer(request);
  Eigen::MatrixXd& inverse = found.columns;
  if (const ScalingDirections& Z = scalings(); Z.count() > 0) {
    for (Index column = 0; column < size; ++column) Z.project(&inverse(0, column));
    inverse.transposeInPlace();
    Vector<double> axis = Vector<double>::Zero(size);
    for (Index column = 0; column < size; ++column) {
      Z.project(&inverse(0, column));
      axis[column] = 1;
      if (damping > 0) Z.add_damped_part(axis.data(), damping, &inverse(0, column));
      axis[column] = 0;
    }
  }
  require_no_overflow(inverse);
  mirror_lower<double>(inverse.transpose());
  return found;
}

FISHERFORM_DEFINE Answer SolverChoice::logdet(double damping, int digits) {
  if (damping == 0 && singular()) {
    Answer found = spectrum(Job::eigenvalues, fisher_.size(), digits);
    // An eigenvalue that rounding has made zero is flagged by the error, and must not make the sum infinite.
    for (Index i = degeneracy().nullity(); i < fisher_.size(); ++i)
      found.logdet += std::log(std::max(found.values[i], std::numeric_limits<double>::min()));
    return found;
  }
  Request request{Job::logdet, {damping}};
  request.options.digits = digits;
  return answer(request);
}

FISHERFORM_DEFINE Answer SolverChoice::spectrum(Job job, Index count, int digits) {
  Request request{job, {}, count};
  request.options.digits = digits;
  request.nullity = degeneracy().nullity();
  return answer(request);
}

template <class Recompute>
ResultError SolverChoice::improve(double largest, int digits, const Recompute& recompute) {
  const std::size_t top = top_level(digits, nullptr);
  ResultError below;
  error_ = entries_error(fisher_.entry_error(), largest);
  // If every unit is nearly dead, F is a small difference, and that is cheap to mend in a small matrix.
  constexpr double promised = 1e-12;
  const ActivationData& phi = fisher_.weights().traits();
  const bool cheap = fisher_.size() <= always_extended && phi.nodes.size() == 1;
  for (level_ = 0;;) {
    settled_ = settles(error_, below, six_digits) && !(cheap && error_.floor > promised);
    if (settled_ || level_ == top) break;
    ++level_;
    below = std::exchange(error_, recompute(rung()));
  }
  return error_;
}

FISHERFORM_DEFINE ResultError SolverChoice::improve_dense(StridedMap<double> matrix, int digits) {
  return improve(matrix.diagonal().maxCoeff(), digits, [&](Rung& higher) { return higher.fill(matrix); });
}

FISHERFORM_DEFINE ResultError SolverChoice::improve_diagonal(Vector<double>& diagonal, int digits) {
  return improve(diagonal.maxCoeff(), digits, [&](Rung& higher) { return higher.diagonal(diagonal); });
}

}  // namespace fisherform::detail
