// The directions of the inputs that a network can see: the span of its units, and of Σ⁻¹μ.
#pragma once

#include "../model/inputs.hpp"
#include "cholesky.hpp"

namespace fisherform::detail {

/// rows ← rows·Σ⁻¹, in double.
template <class T>
void divide_by_covariance(const GaussianData& gaussian, T* rows, Index count) {
  const Index n = gaussian.size();
  for (T* row = rows; row != rows + count * n; row += n) {
    if (gaussian.diagonal()) {
      for (Index a = 0; a < n; ++a) row[a] /= gaussian.variances[a];
      continue;
    }
    Matrix<double> rounded(1, n);
    for (Index a = 0; a < n; ++a) rounded.data()[a] = static_cast<double>(row[a]);
    solve_cholesky<double>(gaussian.factor, rounded);
    std::copy_n(rounded.data(), n, row);
  }
}

/// Gram–Schmidt in the metric Σ, or in I if Σ = σ²I. A factor of the c_ij would be cheaper, but would lose
/// small angles, in which F is linear if φ has a kink.
template <class T>
class UnitSpan {
 public:
  UnitSpan(const Weights<T>& weights, const GaussianData& gaussian) : plain_(gaussian.isotropic()) {
    using std::sqrt;
    const Index n = gaussian.size(), first = gaussian.centred() ? 0 : 1, size = first + weights.shape().units;
    basis_.setZero(size, n);
    images_.setZero(plain_ ? 0 : size, n);
    coordinates_.setZero(size, size);
    for (Index i = 0; i < size; ++i) {
      check_interrupt();
      T* const entries = &basis_(i, 0);
      if (i < first) {
        std::copy_n(gaussian.mean.data(), n, entries);
        if (!plain_) divide_by_covariance<T>(gaussian, entries, 1);
      } else {
        std::copy_n(weights.first().data() + (i - first) * weights.layout.width(), n, entries);
      }
      const T missed = take_out(entries, images(), basis_, i, &coordinates_(i, 0));
      T* const image = plain_ ? entries : &images_(i, 0);
      if (!plain_) multiply_by_covariance(gaussian, entries, image);
      T power = 0;
      add_dots(&power, entries, image, 1);
      // What the second pass mostly removed was only the rounding error of the first.
      const bool real = power > missed;
      const T scale = real ? T(1.0 / (coordinates_(i, i) = sqrt(power))) : T(0);
      for (Index a = 0; a < n; ++a) entries[a] *= scale;
      for (Index a = 0; !plain_ && a < n; ++a) image[a] *= scale;
    }
  }

  Index size() const { return basis_.rows(); }
  /// R, of which the last k rows give J = R·U. U has orthonormal or zero rows, and only its first sees a
  /// mean.
  const Matrix<T>& coordinates() const { return coordinates_; }

  /// For a unit's row g of a gradient. Adds U·g to `within`, and leaves what is orthogonal to U.
  void split(T* row, T* within) const { take_out(row, basis_, images(), size(), within); }
  /// row += within·U
  void join(T* row, const T* within) const { add_rows<T>(row, within, view_of(basis_), T(1)); }

 private:
  const Matrix<T>& images() const { return plain_ ? basis_ : images_; }

  void add_dots(T* out, const T* row, const T* others, Index count) const {
    const Index n = basis_.cols();
    kernels<T>().add_product({out, 1, count, count}, {row, 1, n, n}, {others, count, n, n}, Transposed::right,
                             T(1));
  }

  /// Twice subtracts (probes·row)·parts over the first `count` rows of both, and adds those shares to `sums`.
  /// Returns the squared length of the second ones.
  T take_out(T* row, const Matrix<T>& probes, const Matrix<T>& parts, Index count, T* sums) const {
    std::vector<T> shares(count);
    T second = 0;
    for (int pass = 0; pass < 2 && count > 0; ++pass) {
      add_dots(shares.data(), row, probes.data(), count);
      add_rows<T>(row, shares.data(), {parts.data(), count, parts.cols(), parts.cols()}, T(-1));
      for (Index j = 0; j < count; ++j) {
        if (pass == 1) second += square(shares[j]);
        sums[j] += std::exchange(shares[j], T(0));
      }
    }
    return second;
  }

  static void multiply_by_covariance(const GaussianData& gaussian, const T* row, T* image) {
    const Index n = gaussian.size();
    if (gaussian.diagonal()) {
      for (Index a = 0; a < n; ++a) image[a] = gaussian.variances[a] * row[a];
    } else if constexpr (std::is_same_v<T, double>) {
      multiply_views<T>({image, 1, n, n}, {row, 1, n, n}, view_of(gaussian.covariance), Transposed::right);
    } else {
      for (Index a = 0; a < n; ++a) {
        for (Index b = 0; b < n; ++b) image[a] += gaussian.covariance(a, b) * row[b];
      }
    }
  }

  bool plain_;
  Matrix<T> basis_, images_, coordinates_;  // images are basis·Σ
};

}  // namespace fisherform::detail
