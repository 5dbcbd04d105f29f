// x ~ N(mean, cov), with a checked covariance that may be singular.
#pragma once

#include <memory>

#include "../support/linear_algebra.hpp"
#include "../support/memory.hpp"
#include "checks.hpp"

namespace fisherform {
namespace detail {

struct InputsAccess;

struct GaussianData {
  Vector<double> variances;
  Matrix<double> covariance;  // exactly symmetric; empty if diagonal
  Matrix<double> factor;      // its Cholesky factor; empty if it is diagonal or not definite
  Vector<double> mean;        // empty if zero

  GaussianData(const MatrixView& cov, const VectorView& centre) {
    if (cov.rows() != cov.cols()) reject("cov must be square, but is ", cov.rows(), " x ", cov.cols());
    require_finite("cov", cov, square(largest_weight));
    set_marginals(cov.diagonal(), centre);
    if ((cov.array() != 0).count() == (cov.diagonal().array() != 0).count()) return;
    symmetrise(cov);
    factor = covariance;
    if (factor_cholesky<double>(factor)) return;
    require_semidefinite(cov);
    factor.resize(0, 0);
  }

  struct Diagonal {};
  GaussianData(Diagonal, const VectorView& diagonal, const VectorView& centre) {
    require_finite("cov", diagonal, square(largest_weight));
    set_marginals(diagonal, centre);
  }

  Index size() const { return variances.size(); }
  bool diagonal() const { return covariance.size() == 0; }
  bool centred() const { return mean.size() == 0; }
  bool isotropic() const { return diagonal() && (variances.array() == variances[0]).all(); }
  Matrix<double> dense() const {
    if (!diagonal()) return covariance;
    require_memory("the covariance", size(), size(), sizeof(double), "use fewer inputs");
    return variances.asDiagonal();
  }

  /// How much rounding in cov is amplified in cov⁻¹ and log|cov|. Infinite if cov is not definite.
  double conditioning() const {
    if (diagonal() && variances.minCoeff() > 0) return 1;
    return factor.size() > 0 ? scaled_inverse_norm(factor) : std::numeric_limits<double>::infinity();
  }
  /// log|cov|, for a definite cov.
  double logdet() const { return diagonal() ? variances.array().log().sum() : cholesky_logdet(factor); }

  /// out = rows·cov.
  template <class T>
  void multiply_rows(MatrixRef<T> out, const ConstMatrixRef<T>& rows) const {
    if (diagonal()) {
      out = rows * variances.cast<T>().asDiagonal();
    } else if (size() <= 4) {
      out = rows.lazyProduct(covariance.cast<T>());
    } else {
      multiply<T>(out, rows, covariance.cast<T>());
    }
  }

 private:
  /// What rounding may leave in an entry whose variance is zero.
  double dust() const { return 16 * epsilon<double>() * variances.maxCoeff(); }

  template <class Values>
  void set_marginals(const Values& diagonal, const VectorView& centre) {
    if (diagonal.size() == 0) reject("cov is empty: it needs at least one input");
    variances = diagonal;
    Index lowest = 0;
    if (variances.minCoeff(&lowest) < -std::abs(dust())) {
      reject("cov is not positive semi-definite: input ", lowest, " has the negative variance ",
             variances[lowest]);
    }
    variances = variances.cwiseMax(0.0);
    if (centre.size() == 0) return;
    require_length("mean", centre.size(), size(), "input of cov");
    require_finite("mean", centre, largest_weight);
    if ((centre.array() != 0).any()) mean = centre;
  }

  /// Asymmetry up to what single-precision arithmetic leaves is averaged away.
  void symmetrise(const MatrixView& cov) {
    constexpr double rounding = 1e-5;
    constexpr Index tile = 16;
    const double floor = dust();
    covariance.resize(size(), size());
    for (Index first = 0; first < size(); first += tile) {
      for (Index j = first; j < size(); ++j) {
        for (Index i = first; i < std::min(j, first + tile); ++i) {
          const double gap = std::abs(cov(i, j) - cov(j, i));
          if (gap > floor && square(gap / rounding) > variances[i] * variances[j]) {
            reject("cov is not symmetric: [", i, ", ", j, "] is ", cov(i, j), " but [", j, ", ", i, "] is ",
                   cov(j, i));
          }
          covariance(i, j) = covariance(j, i) = (cov(i, j) + cov(j, i)) / 2;
        }
      }
    }
    covariance.diagonal() = variances;
  }

  /// A singular covariance is indefinite by rounding: by that of single precision if every entry is
  /// a float, and otherwise by that of a long calculation in double.
  void require_semidefinite(const MatrixView& cov) {
    const bool single = cov.cast<float>().cast<double>() == cov;
    const double rounding =
        (single ? 4.0 * epsilon<float>() : 1e-11) * std::sqrt(static_cast<double>(size()));
    factor = covariance;
    factor.diagonal().array() += rounding * variances.array() + dust();
    if (!factor_cholesky<double>(factor)) {
      reject("cov is not positive semi-definite: it has a negative eigenvalue that rounding cannot explain");
    }
  }
};

}  // namespace detail

/// Immutable; copies share the checked data. An empty mean is zero.
class Gaussian {
 public:
  explicit Gaussian(const MatrixView& cov, const VectorView& mean = Vector<double>())
      : data_(std::make_shared<const detail::GaussianData>(cov, mean)) {}

  /// Independent inputs. No n × n matrix is stored.
  static Gaussian diagonal(const VectorView& variances, const VectorView& mean = Vector<double>()) {
    return Gaussian(
        std::make_shared<const detail::GaussianData>(detail::GaussianData::Diagonal{}, variances, mean));
  }

  Index size() const { return data_->size(); }

 private:
  friend class Inputs;
  friend struct detail::InputsAccess;
  explicit Gaussian(std::shared_ptr<const detail::GaussianData> data) : data_(std::move(data)) {}
  std::shared_ptr<const detail::GaussianData> data_;
};

}  // namespace fisherform
