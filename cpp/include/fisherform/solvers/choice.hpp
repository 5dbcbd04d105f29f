// The one place where a solver and a working precision are chosen.
#pragma once

#include "../operator/degeneracy.hpp"
#include "precision.hpp"

namespace fisherform::detail {

/// Answers checked requests about one operator, and keeps the solvers' set-ups until `forget`.
class SolverChoice {
 public:
  explicit SolverChoice(FisherOperator<double>& fisher) : fisher_(fisher) {}

  void use(const ExtendedPrecision& extended);
  void use(const Services& services) { services_ = services; }
  /// For when the weights have changed. It allocates nothing.
  void forget();

  const Degeneracy& degeneracy();
  const ScalingDirections& scalings();
  /// Whether F has null vectors beside the scaling directions.
  bool singular() { return degeneracy().nullity() > scalings().count(); }

  Solution solve(const Columns& g, const SolveOptions& options);
  Solution solve(Request request, const Columns& g);
  const SolveDetails& details() const { return details_; }
  /// See FisherAccess::direction.
  std::optional<Vector<double>> direction(const VectorView& g, double damping, bool candidate);
  Answer inverse(double damping, int digits);
  /// Without damping, the sum over the eigenvalues that are not zero by structure.
  Answer logdet(double damping, int digits);
  Answer spectrum(Job job, Index count, int digits);

  /// A cost of some hundredths of a second.
  static constexpr double trifle = 1e9;
  /// An answer in double and without forming a large F, if there is one that costs a trifle or `limit`.
  std::optional<Answer> exact(Request request, double limit);
  /// Of the solvers that have a Metric, the cheapest for a solve.
  Solver& estimator(const Request& request);
  const Services& services() const { return services_; }

  /// Each takes entries that were computed in double, and replaces them if they need more digits.
  ResultError improve_dense(StridedMap<double> matrix, int digits);
  ResultError improve_diagonal(Vector<double>& diagonal, int digits);

  /// Of the latest answer: its error, and the digits that it was computed with.
  const ResultError& error() const { return error_; }
  int digits() const { return digits_at(level_); }
  bool limited_by_activation() const {
    return series_in_double() || (lasting_ > 0 && lasting_ >= error_.total() / 2);
  }
  /// Whether a larger `digits` would have taken the latest answer further.
  bool more_digits_would_help() const { return level_ + 1 < levels() && !settled_; }

 private:
  // Level 0 is double, and the others are the rungs of extended precision.
  std::size_t levels() const {
    return 1 + (extended_ != nullptr && !series_in_double() ? extended_->rungs_.size() : 0);
  }
  /// A custom function's series is no better than double, whatever it is summed in.
  bool series_in_double() const {
    return fisher_.weights().traits().evaluate && fisher_.samples() == nullptr;
  }
  int digits_at(std::size_t level) const {
    return level == 0 ? double_digits : extended_->rungs_[level - 1].digits;
  }
  std::size_t top_level(int digits, const Request* request);
  double safe_error(const Request& request) const;
  Solvers& solvers_in_double();
  Problem<double> problem() { return {fisher_, scalings(), services_}; }
  Rung& rung();
  Solvers& solvers();
  Solver& named(Method method);
  bool settles(const ResultError& error, const ResultError& below, double safe);
  double lasting_part(const ResultError& error, const ResultError& below) const;

  Answer answer(Request request);
  template <class Enough>
  std::optional<Answer> cheapest(Request& request, const Enough& enough);
  template <class Recompute>
  ResultError improve(double largest, int digits, const Recompute& recompute);
  void require_solvable(double damping);
  void refine(Request request, Answer& answer);

  FisherOperator<double>& fisher_;
  const ExtendedPrecision* extended_ = nullptr;
  Services services_;
  std::optional<Degeneracy> degeneracy_;
  bool plainly_regular_ = false;  // beside the scaling directions
  std::optional<ScalingDirections> scalings_;
  Solvers solvers_;
  std::vector<std::unique_ptr<Rung>> rungs_;

  std::size_t level_ = 0;
  Solver* solver_ = nullptr;
  SolveDetails details_;
  ResultError error_;
  double lasting_ = 0;
  bool settled_ = true;
};

}  // namespace fisherform::detail
