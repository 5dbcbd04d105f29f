// The exact split for more inputs than units. Whiten by Σ and rotate the units into their own span:
// F becomes the matrix F∥ of the same network on k inputs, plus n − k copies of the gains G. So
//   log|F| = log|F∥| + (n − k)·log|G| + k·log|Σ|,
// and for Σ = σ²I, which needs no whitening, the whole spectrum splits in the same way.
#pragma once

#include "cholesky.hpp"
#include "diagonalise.hpp"
#include "list.hpp"

namespace fisherform::detail {

template <class T>
class SplitSolver final : public Solver {
 public:
  explicit SplitSolver(const Problem<T>& problem)
      : problem_(problem),
        gaussian_(single_gaussian(problem.fisher.inputs())),
        k_(problem.fisher.shape().units),
        copies_(problem.fisher.shape().inputs - k_) {}

  double cost(const Request& request) const override {
    const FisherOperator<T>& fisher = problem_.fisher;
    if ((request.job != Job::logdet && request.job != Job::eigenvalues) || gaussian_ == nullptr ||
        copies_ <= 0 || !gaussian_->centred() || fisher.shape().bias || !fisher.layout().all_of_J_free() ||
        !(gaussian_->variances.minCoeff() > 0)) {
      return cannot;
    }
    const bool may_whiten = request.job == Job::logdet && request.options.damping == 0;
    if (!(may_whiten ? gaussian_->diagonal() || gaussian_->factor.size() > 0 : gaussian_->isotropic()))
      return cannot;
    const Index size = fisher.size() - k_ * copies_;
    return fill_cost(size, fisher.inputs()) +
           std::pow(static_cast<double>(size), 3) * (request.job == Job::logdet ? 1.0 / 6 : 3);
  }

  std::optional<ResultError> set_up(const Request& /*request*/) override {
    if (!parts_) parts_.emplace(reduce(), k_, variance());
    return ResultError{};
  }

  Answer apply(const Request& request) override {
    return request.job == Job::logdet ? logdet(request) : eigenvalues(request);
  }

 private:
  struct Parts {
    FisherOperator<T> parallel;
    Matrix<T> gains;  // variance·G
    EntryError<T> gains_error;

    Parts(FisherOperator<T> reduced, Index k, double variance)
        : parallel(std::move(reduced)), gains(k, k), gains_error(parallel.entry_error()) {
      const Matrix<T> all = parallel.gains();
      for (Index at = 0; at < k * k; ++at) gains.data()[at] = T(variance) * all(at / k, at % k);
      // A unit's gain is its entry of F along any direction off the span, and as wrong as those within it.
      for (Vector<T>* errors : {&gains_error.floor, &gains_error.distortion}) {
        if (errors->size() == 0) continue;
        Vector<T> by_unit(k);
        for (Index i = 0; i < k; ++i)
          by_unit[i] = *std::max_element(errors->data() + i * k, errors->data() + (i + 1) * k);
        *errors = std::move(by_unit);
      }
    }
  };

  /// That of the reduced inputs.
  double variance() const { return gaussian_->isotropic() ? gaussian_->variances[0] : 1.0; }

  /// Any k × k weights with the same c_ij serve. They come from Gram–Schmidt in the metric Σ: a factor of
  /// the c_ij would lose small angles, in which F is linear if φ has a kink.
  FisherOperator<T> reduce() const {
    using std::sqrt;
    const FisherOperator<T>& fisher = problem_.fisher;
    Shape shape = fisher.shape();
    const Index n = shape.inputs, rest = shape.parameters() - k_ * n;
    shape.inputs = k_;
    Weights<T> weights(shape, fisher.weights().activation, Vector<double>::Zero(shape.parameters()));
    const auto w = fisher.weights().second();
    std::copy_n(w.data(), w.size(), weights.layout.second(weights.augmented).data());
    std::vector<T> rows(fisher.weights().first().data(), fisher.weights().first().data() + k_ * n), image(n);
    const auto dot = [n](const auto* left, const T* right) {
      T sum = 0;
      for (Index a = 0; a < n; ++a) sum += T(left[a]) * right[a];
      return sum;
    };
    for (Index i = 0; i < k_; ++i) {
      check_interrupt();
      const T* const pivot = &rows[i * n];
      for (Index a = 0; a < n; ++a) {
        image[a] = gaussian_->diagonal() ? T(T(gaussian_->variances[a]) * pivot[a])
                                         : dot(&gaussian_->covariance(a, 0), pivot);
      }
      const T power = dot(pivot, image.data());
      for (Index j = i; j < k_ && power > 0; ++j) {
        const T share = j == i ? T(1) : T(dot(&rows[j * n], image.data()) / power);
        weights.layout.first(weights.augmented)(j, i) = share * sqrt(T(power / T(variance())));
        for (Index a = 0; j > i && a < n; ++a) rows[j * n + a] -= share * pivot[a];
      }
    }
    Mask free;
    if (fisher.layout().masked()) {
      free.assign(k_ * k_, true);
      free.insert(free.end(), fisher.layout().free().end() - rest, fisher.layout().free().end());
    }
    return {std::move(weights), Gaussian::diagonal(Vector<double>::Constant(k_, variance())),
            std::move(free)};
  }

  Answer logdet(const Request& request) {
    FisherOperator<T>& parallel = parts_->parallel;
    const ScalingDirections scalings(parallel.weights(), parallel.layout());
    const auto direct = direct_solver<T>({parallel, scalings, problem_.services});
    direct->set_up(request);
    Answer sum = direct->apply(request);
    // Whitening changes the lengths of the scaling directions, on which a pseudo-determinant depends.
    if (request.options.damping == 0) sum.logdet += problem_.scalings.log_volume() - scalings.log_volume();
    const auto add = [&](Index times, double logdet, const ResultError& error) {
      sum.logdet += static_cast<double>(times) * logdet;
      sum.error.add(static_cast<double>(times), error);
    };
    const Cholesky<T> gains(parts_->gains, request.options.damping, request.last);
    add(copies_, gains.logdet(), gains.error(parts_->gains_error));
    if (gaussian_->isotropic()) return sum;
    const Index n = gaussian_->size();
    const double rounding = epsilon<double>() * std::sqrt(static_cast<double>(n)) * gaussian_->conditioning();
    if (std::is_same_v<T, double> || rounding < 1e-10) {
      add(k_, gaussian_->logdet(), {rounding});
    } else {
      Matrix<T> covariance(n, n);
      for (Index at = 0; at < n * n; ++at) covariance.data()[at] = T(gaussian_->covariance.data()[at]);
      const Cholesky<T> factor(std::move(covariance), 0, request.last);
      add(k_, factor.logdet(), factor.error({}));
    }
    return sum;
  }

  Answer eigenvalues(const Request& request) {
    FisherOperator<T>& parallel = parts_->parallel;
    require_dense_fits(parallel.size(), 2 * sizeof(T));
    Matrix<T> matrix = parallel.dense(), gains = parts_->gains;
    const Vector<T> within = diagonalise(matrix, false, problem_.services);
    const Vector<T> off = diagonalise(gains, false, problem_.services);
    Vector<T> values(problem_.fisher.size());
    T* const middle = std::copy_n(within.data(), within.size(), values.data());
    for (Index i = 0; i < k_; ++i) std::fill_n(middle + i * copies_, copies_, off[i]);
    std::inplace_merge(values.data(), middle, values.data() + values.size());
    return spectrum_answer(request, values.size(), values, parallel.entry_error());
  }

  Problem<T> problem_;
  const GaussianData* gaussian_;
  Index k_, copies_;
  std::optional<Parts> parts_;
};

template <class T>
std::unique_ptr<Solver> split_solver(const Problem<T>& problem) {
  return std::make_unique<SplitSolver<T>>(problem);
}

}  // namespace fisherform::detail
