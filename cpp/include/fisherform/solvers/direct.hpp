// Cholesky solves and log-determinants in one working precision, each with an error estimate.
#pragma once

#include "../operator/precision.hpp"
#include "split.hpp"

namespace fisherform::detail {

template <class T>
class Cholesky final : public Factorization {
 public:
  /// `growth` is the rounding error of the entries, in units of epsilon.
  Cholesky(Matrix<T> matrix, double damping, double growth, bool repair) : factor_(std::move(matrix)) {
    factor_.diagonal().array() += T(damping);
    const Vector<T> diagonal = factor_.diagonal();
    const T underflow = std::numeric_limits<T>::min() / epsilon<T>();
    const T largest = larger<T>(diagonal.maxCoeff(), underflow);
    Index longest = 0;
    diagonal.maxCoeff(&longest);
    norm = static_cast<double>(T(largest * (factor_.row(longest) / largest).norm()));
    // Blocks on the diagonal overwrite part of the upper triangle, so a repair needs a copy of them.
    const Matrix<T> band = repair ? upper_band() : Matrix<T>();
    if (diagonal.minCoeff() > underflow && factor_cholesky<T>(factor_)) {
      const double spread = std::sqrt(static_cast<double>(factor_.rows()));
      error = growth * spread * static_cast<double>(T(epsilon<T>() * scaled_inverse_norm(factor_)));
      if (std::isnan(error)) error = unresolved;
      return;
    }
    for (T shift = 4 * epsilon<T>() * largest; repair; shift *= 8) {
      restore(band);
      factor_.diagonal().array() += shift;
      repair = !factor_cholesky<T>(factor_);
    }
  }

  void solve(double* vectors, Index count) const override {
    Eigen::Map<Matrix<double>> rows(vectors, count, factor_.rows());
    if constexpr (std::is_same_v<T, double>) {
      solve_cholesky<T>(factor_, rows);
    } else {
      Matrix<T> exact = rows.cast<T>();
      solve_cholesky<T>(factor_, exact);
      rows = exact.template cast<double>();
    }
  }

  PlainLogdet logdet() const { return {static_cast<double>(cholesky_logdet(factor_)), error}; }

 private:
  Matrix<T> upper_band() const {
    Matrix<T> band(factor_.rows(), std::min(cholesky_tile, factor_.rows()));
    for (Index i = 0; i < band.rows(); ++i) {
      const Index length = std::min(band.cols(), band.rows() - i);
      band.row(i).head(length) = factor_.row(i).segment(i, length);
    }
    return band;
  }

  void restore(const Matrix<T>& band) {
    for (Index i = 0; i < band.rows(); ++i) {
      const Index length = std::min(band.cols(), band.rows() - i);
      factor_.row(i).segment(i, length) = band.row(i).head(length);
      factor_.col(i).tail(band.rows() - i) = factor_.row(i).tail(band.rows() - i).transpose();
    }
  }

  Matrix<T> factor_;
};

template <class T>
std::unique_ptr<Cholesky<T>> factor_fisher(FisherOperator<T>& fisher, double damping, bool repair) {
  return std::make_unique<Cholesky<T>>(fisher.dense(), damping, fisher.rounding_growth(), repair);
}

template <class T>
PlainLogdet covariance_logdet(const GaussianData& gaussian, bool repair) {
  const double error =
      epsilon<double>() * std::sqrt(static_cast<double>(gaussian.size())) * gaussian.conditioning();
  if (std::is_same_v<T, double> || error < 1e-10) return {gaussian.logdet(), error};
  return Cholesky<T>(gaussian.dense().cast<T>(), 0, 1, repair).logdet();
}

/// log|F + damping·I|
template <class T>
PlainLogdet logdet_of(FisherOperator<T>& fisher, double damping, bool repair) {
  if (!splits(fisher, damping > 0)) return factor_fisher(fisher, damping, repair)->logdet();
  Split<T> split(fisher);
  PlainLogdet sum = factor_fisher(split.parallel, damping, repair)->logdet();
  const auto add = [&](Index times, const PlainLogdet& part) {
    sum.value += static_cast<double>(times) * part.value;
    sum.error += static_cast<double>(times) * part.error;
  };
  add(split.copies, Cholesky<T>(split.gains, damping, fisher.rounding_growth(), repair).logdet());
  if (!split.gaussian.isotropic()) add(fisher.shape().units, covariance_logdet<T>(split.gaussian, repair));
  return sum;
}

}  // namespace fisherform::detail
