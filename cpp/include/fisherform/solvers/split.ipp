// The exact split for more inputs than units. Whiten by Σ and rotate the units and the mean into their own
// span, of r directions: F becomes the matrix F∥ of the same network on r inputs, plus n − r copies of the
// gains G. So the two parts of a solve are apart, and
//   log|F| = log|F∥| + (n − r)·log|G| + k·log|Σ|.
// Σ = σ²I needs no whitening, so there a damping and the whole spectrum split too.
#pragma once

#include "diagonalise.hpp"
#include "direct.ipp"
#include "unit_span.hpp"

namespace fisherform::detail {

template <class T>
class SplitSolver final : public Solver {
 public:
  explicit SplitSolver(const Problem<T>& problem)
      : Solver(Method::cholesky),
        problem_(problem),
        gaussian_(single_gaussian(problem.fisher.inputs())),
        k_(problem.fisher.shape().units),
        n_(problem.fisher.shape().inputs),
        r_(gaussian_ != nullptr && !gaussian_->centred() ? k_ + 1 : k_) {}

  double cost(const Request& request) const override {
    const bool spectral = request.job == Job::eigenvalues;
    if ((!spectral && request.job != Job::logdet && request.job != Job::solve) || gaussian_ == nullptr ||
        n_ <= r_ || !problem_.fisher.layout().all_of_J_free() || !(gaussian_->conditioning() < cannot)) {
      return cannot;
    }
    if ((spectral || request.options.damping > 0) && !gaussian_->isotropic()) return cannot;
    // The mean's direction is found in double, whatever T is.
    if (r_ > k_ && !(whitening_error() * problem_.fisher.rounding_growth() < negligible)) return cannot;
    const auto p = static_cast<double>(dense_size()), rows = static_cast<double>(k_ * n_);
    const double factor =
        fill_cost(dense_size(), problem_.fisher.inputs()) + p * p * p * (spectral ? 3 : 1.0 / 6);
    if (request.job != Job::solve) return factor;
    if (!may_factor(request, dense_size())) return cannot;
    constexpr double second_operator = 1e5;
    const double each = p * p + rows * static_cast<double>(6 * r_ + 20 + (gaussian_->diagonal() ? 0 : n_));
    return (factored(request) ? 0 : second_operator + factor + each) +
           each * static_cast<double>(request.count);
  }

  Index dense_size() const override { return problem_.fisher.size() - k_ * (n_ - r_); }

  std::optional<ResultError> set_up(const Request& request) override {
    if (!parts_) parts_ = std::make_unique<Parts>(*this);
    if (request.job == Job::eigenvalues) return ResultError{};
    if (!factored(request)) factor(request);
    return error(request.job);
  }

  Answer apply(const Request& request) override {
    if (request.job == Job::eigenvalues) return eigenvalues(request);
    Answer answer;
    answer.error = error(request.job);
    if (request.job == Job::logdet) {
      answer.logdet = logdet(request);
      return answer;
    }
    answer.columns.resize(problem_.fisher.size(), request.count);
    for (Index column = 0; column < request.count; ++column) {
      check_interrupt();
      solve(request.g->data() + column * request.g->outerStride(), &answer.columns(0, column));
    }
    answer.norm = gaussian_->isotropic() ? parts_->direct.factor().norm()
                                         : static_cast<double>(largest_entry(free_diagonal(problem_.fisher)));
    return answer;
  }

 private:
  static constexpr double negligible = 1e-10;

  struct Parts {
    UnitSpan<T> span;
    FisherOperator<T> parallel;
    ScalingDirections scalings;
    DirectSolver<T> direct;
    Matrix<T> gains;  // variance·G
    EntryError<T> gains_error;

    explicit Parts(const SplitSolver& whole)
        : span(whole.problem_.fisher.weights(), *whole.gaussian_),
          parallel(whole.reduce(span)),
          scalings(parallel.weights(), parallel.layout()),
          direct({parallel, scalings, whole.problem_.services}),
          gains(whole.k_, whole.k_),
          gains_error(parallel.entry_error()) {
      const Index k = whole.k_, r = whole.r_;
      const Matrix<T> all = parallel.gains();
      for (Index at = 0; at < k * k; ++at) gains.data()[at] = whole.variance() * all(at / k, at % k);
      // A unit's gain is its entry of F along any direction off the span, and as wrong as those within it.
      for (Vector<T>* errors : {&gains_error.floor, &gains_error.distortion}) {
        if (errors->size() == 0) continue;
        Vector<T> by_unit(k);
        for (Index i = 0; i < k; ++i)
          by_unit[i] = *std::max_element(errors->data() + i * r, errors->data() + (i + 1) * r);
        *errors = std::move(by_unit);
      }
    }
  };

  /// That of the reduced inputs.
  double variance() const { return gaussian_->isotropic() ? gaussian_->variances[0] : 1.0; }
  double whitening_error() const {
    return epsilon<double>() * std::sqrt(static_cast<double>(n_)) * gaussian_->conditioning();
  }

  FisherOperator<T> reduce(const UnitSpan<T>& span) const {
    const FisherOperator<T>& fisher = problem_.fisher;
    const Weights<T>& whole = fisher.weights();
    Shape shape = fisher.shape();
    const Index rest = shape.parameters() - k_ * n_;
    shape.inputs = r_;
    Weights<T> weights(shape, whole.activation, Vector<double>::Zero(shape.parameters()));
    std::copy_n(whole.second().data(), whole.second().size(),
                weights.layout.second(weights.augmented).data());
    for (Index i = 0; i < k_; ++i) {
      T* const row = &weights.layout.first(weights.augmented)(i, 0);
      std::copy_n(&span.coordinates()(r_ - k_ + i, 0), r_, row);
      if (shape.bias) row[r_] = whole.first()(i, n_);
    }
    Mask free;
    if (fisher.layout().masked()) {
      free.assign(k_ * r_, true);
      free.insert(free.end(), fisher.layout().free().end() - rest, fisher.layout().free().end());
    }
    Vector<double> mean = Vector<double>::Zero(r_);
    mean[0] = r_ > k_ ? static_cast<double>(span.coordinates()(0, 0)) : 0;  // √(μᵀΣ⁻¹μ), or ‖μ‖
    return {std::move(weights), Gaussian::diagonal(Vector<double>::Constant(r_, variance()), mean),
            std::move(free)};
  }

  bool factored(const Request& request) const {
    return gains_ && parts_->direct.factored(request) && (gains_->usable() || !request.last) &&
           (!covariance_ || covariance_->usable() || !request.last);
  }

  void factor(const Request& request) {
    gains_.reset();
    within_error_ = parts_->direct.set_up(request).value_or(ResultError::unknown());
    covariance_error_ = {gaussian_->isotropic() ? 0 : whitening_error()};
    if (!std::is_same_v<T, double> && covariance_error_.rounding >= negligible) {
      Matrix<T> covariance(n_, n_);
      std::copy_n(gaussian_->covariance.data(), n_ * n_, covariance.data());
      covariance_error_ = covariance_.emplace(std::move(covariance), 0, request.last).error({});
    }
    Cholesky<T> gains(parts_->gains, request.options.damping, request.last);
    off_error_ = gains.error(parts_->gains_error);
    gains_.emplace(std::move(gains));
  }

  ResultError error(Job job) const {
    ResultError sum = within_error_;
    sum.add(static_cast<double>(job == Job::logdet ? n_ - r_ : 1), off_error_);
    sum.add(static_cast<double>(job == Job::logdet ? k_ : 1), covariance_error_);
    return sum;
  }

  double logdet(const Request& request) {
    double sum = parts_->direct.apply(request).logdet + static_cast<double>(n_ - r_) * gains_->logdet();
    // Whitening changes the lengths of the scaling directions, on which a pseudo-determinant depends.
    if (request.options.damping == 0) sum += problem_.scalings.log_volume() - parts_->scalings.log_volume();
    if (gaussian_->isotropic()) return sum;
    return sum + static_cast<double>(k_) * (covariance_ ? covariance_->logdet() : gaussian_->logdet());
  }

  /// With U the basis, x_J = A·U + G⁻¹·(g_J off U)·Σ⁻¹, where F∥ gives A and the rest of x from g_J·Uᵀ.
  void solve(const double* g, double* x) const {
    const Index rest = problem_.fisher.size() - k_ * n_;
    Matrix<T> rows(k_, n_), within = Matrix<T>::Zero(1, k_ * r_ + rest);
    std::copy_n(g, k_ * n_, rows.data());
    std::copy_n(g + k_ * n_, rest, within.data() + k_ * r_);
    for (Index i = 0; i < k_; ++i) parts_->span.split(&rows(i, 0), within.data() + i * r_);
    parts_->direct.factor().solve(within);
    gains_->solve_columns(rows);
    if (covariance_) {
      covariance_->solve(rows);
    } else if (!gaussian_->isotropic()) {
      divide_by_covariance<T>(*gaussian_, rows.data(), k_);
    }
    for (Index i = 0; i < k_; ++i) parts_->span.join(&rows(i, 0), within.data() + i * r_);
    const auto rounded = [](const T& value) { return static_cast<double>(value); };
    std::transform(within.data() + k_ * r_, within.data() + within.size(),
                   std::transform(rows.data(), rows.data() + rows.size(), x, rounded), rounded);
  }

  Answer eigenvalues(const Request& request) {
    FisherOperator<T>& parallel = parts_->parallel;
    require_dense_fits(parallel.size(), 2 * sizeof(T));
    Matrix<T> matrix = parallel.dense(), gains = parts_->gains;
    const Vector<T> within = diagonalise(matrix, false, problem_.services);
    const Vector<T> off = diagonalise(gains, false, problem_.services);
    Vector<T> values(problem_.fisher.size());
    const T *next = within.data(), *const end = next + within.size();
    T* merged = values.data();
    for (Index i = 0; i < k_; ++i) {
      while (next != end && *next < off[i]) *merged++ = *next++;
      merged = std::fill_n(merged, n_ - r_, off[i]);
    }
    std::copy(next, end, merged);
    return spectrum_answer(request, values.size(), values, parallel.entry_error());
  }

  Problem<T> problem_;
  const GaussianData* gaussian_;
  Index k_, n_, r_;
  std::unique_ptr<Parts> parts_;
  std::optional<Cholesky<T>> gains_, covariance_;  // the second only where double cannot factor Σ
  ResultError within_error_, off_error_, covariance_error_;
};

template <class T>
std::unique_ptr<Solver> split_solver(const Problem<T>& problem) {
  return std::make_unique<SplitSolver<T>>(problem);
}

}  // namespace fisherform::detail
