// What a solver is: a cost estimate, a set-up and an apply. choice.ipp decides which one runs.
#pragma once

#include <memory>
#include <optional>

#include "../operator/operator.hpp"
#include "../operator/scalings.hpp"
#include "options.hpp"
#include "result_error.hpp"
#include "services.hpp"

namespace fisherform::detail {

inline constexpr int double_digits = 16;

/// All of it outlives the solver, and the weights do not change while the solver lives.
template <class T>
struct Problem {
  FisherOperator<T>& fisher;
  const ScalingDirections& scalings;
  const Services& services;
};

/// With A = F + damping·I, and Z the scaling directions:
enum class Job {
  solve,        ///< A·x = g. No g has a part along Z, and the part of x along Z is ignored.
  inverse,      ///< A⁻¹, of which the parts along Z are ignored
  logdet,       ///< log|A|; without damping, the zeros of Z are left out
  eigenvalues,  ///< the `count` largest of F
  eigenpairs,   ///< the same with their vectors
};

using Columns = Eigen::Ref<const Eigen::MatrixXd>;

struct Request {
  Job job;
  SolveOptions options;
  Index count = 0;             // of right-hand sides, or of eigenvalues
  const Columns* g = nullptr;  // for a solve
  Index nullity = 0;           // for a spectrum: how many of all the eigenvalues are known to be zero
  bool rough = false;          // a rough solution will do, and is not worth a dense factor
  bool last = true;            // no higher precision follows, so a breakdown must be repaired
  bool matrix_free = false;    // F is not to be formed, unless it is small
  double limit = std::numeric_limits<double>::infinity();  // on the cost of any solver
  /// The cost of the solver that would be tried next. Work beyond it is better given up.
  double budget = std::numeric_limits<double>::infinity();

  bool may_form(Index size) const { return !matrix_free || size <= 600; }
  bool spectral() const { return job == Job::eigenvalues || job == Job::eigenpairs; }
};

struct Answer {
  Eigen::MatrixXd columns;  // solutions, the inverse or eigenvectors
  Vector<double> values;    // eigenvalues, ascending
  double logdet = 0;
  ResultError error;

  Index iterations = 0;
  /// A lower bound on ‖A‖. A solver that sets it has its solutions accepted on their backward error, and
  /// refined by one more apply if need be.
  double norm = 0;
  /// Why a solve missed rtol, and what its best iterate reached. The next solver is then tried.
  std::string failure;
  double residual = 0;
  bool cut_short = false;  // by the budget
  bool backward = true;    // false if a solve met rtol on the residual itself
};

/// A method without its preconditioner.
inline Method family_of(Method method) {
  return method >= Method::cg_kronecker ? Method::conjugate_gradient : method;
}

/// Costs are in multiply-adds of a matrix product.
inline constexpr double cannot = std::numeric_limits<double>::infinity(), last_resort = 1e300;

class Metric;

/// Lives until the weights change, so it keeps whatever serves further requests and dampings.
class Solver {
 public:
  /// `method` is the name by which SolveOptions can ask for it.
  explicit Solver(Method method = Method::automatic) : method_(method) {}
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  virtual ~Solver() = default;

  /// That of its latest answer.
  virtual Method method() const { return method_; }
  virtual bool serves(Method asked) const { return asked == method_ || asked == family_of(method_); }
  /// Of the set-up that is still to do, and the apply; or `cannot`. It takes no time to speak of.
  virtual double cost(const Request& request) const = 0;
  /// The rows of its dense matrix, for a solver that has extended precision and needs fewer than F has.
  virtual Index dense_size() const { return std::numeric_limits<Index>::max(); }
  /// Returns as much of the error as is known by now, or nothing to decline, as after a probe.
  virtual std::optional<ResultError> set_up(const Request& /*request*/) { return ResultError{}; }
  virtual Answer apply(const Request& request) = 0;
  /// Sets up a preconditioner of known determinant for a solve, if the solver has one.
  virtual Metric* metric(const Request& /*request*/) { return nullptr; }

 private:
  Method method_;
};

inline double sample_count(const Inputs& inputs) {
  return static_cast<double>(samples_of(inputs) != nullptr ? samples_of(inputs)->rows() : 0);
}

/// The cost of the dense matrix, if it had `size` rows.
inline double fill_cost(Index size, const Inputs& inputs) {
  return square(static_cast<double>(size)) * (sample_count(inputs) / 2 + 20);
}

/// The cost of one product F·v.
inline double product_cost(const FisherOperator<double>& fisher) {
  const auto k = static_cast<double>(fisher.layout().units()),
             n = static_cast<double>(fisher.layout().width());
  return 4 * k * (k * (n + 20) + n * n) + 3 * sample_count(fisher.inputs()) * k * (n + 20) + 2.5e5;
}

/// Answers a request for eigenvalues from the largest ones, ascending, of which there are enough. `size`
/// is that of F.
template <class T>
Answer spectrum_answer(const Request& request, Index size, const Vector<T>& values,
                       const EntryError<T>& entries) {
  const Index first = values.size() - request.count;
  const Index zeros = std::max<Index>(0, request.count - (size - request.nullity));
  Answer answer;
  answer.values.setZero(request.count);
  for (Index i = zeros; i < request.count; ++i)
    answer.values[i] = std::max(0.0, static_cast<double>(values[first + i]));
  if (zeros < request.count)
    answer.error = eigenvalue_error(entries, size, values[first + zeros], values[values.size() - 1]);
  return answer;
}

/// The diagonal of F on the free parameters.
template <class T>
Vector<T> free_diagonal(const FisherOperator<T>& fisher) {
  Vector<T> diagonal(fisher.size());
  fisher.layout().gather(fisher.diagonal(), diagonal);
  return diagonal;
}

/// An augmented vector that is 1 where a parameter is free, and otherwise 0.
inline Vector<double> free_flags(const Layout& layout) {
  Vector<double> flags;
  layout.scatter(VectorView(Vector<double>::Ones(layout.size())), flags);
  return flags;
}

/// out = F·v on the free parameters. The two may be the same vector.
class FreeProduct {
 public:
  void operator()(FisherOperator<double>& fisher, const VectorView& v, Eigen::Ref<Vector<double>> out) {
    fisher.layout().scatter(v, augmented_);
    fisher.apply(augmented_, image_);
    fisher.layout().gather(image_, out);
  }

 private:
  Vector<double> augmented_, image_;
};

}  // namespace fisherform::detail
