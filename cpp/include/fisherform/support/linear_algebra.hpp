// Dense algebra, spread over fixed tiles so that it is parallel, interruptible and the same for any
// thread count. Every large product goes through the kernel table: written as an Eigen expression it
// would run on the narrowest instruction set, and be compiled again in each file.
#pragma once

#include <cmath>
#include <vector>

#include "kernels.hpp"
#include "parallel.hpp"

namespace fisherform::detail {

/// out += scale·left·right, on the calling thread.
template <class T, Transposed Which = Transposed::neither>
void add_product(MatrixRef<T> out, const ConstMatrixRef<T>& left, const ConstMatrixRef<T>& right,
                 const T& scale = T(1)) {
  kernels<T>().add_product(view_of(out), view_of(left), view_of(right), Which, scale);
}

template <class T>
inline constexpr Index product_tile = sizeof(T) <= 16 ? 256 : 32;

template <class T>
void multiply_views(View<T> out, View<const T> left, View<const T> right, Transposed which);

/// out = left·right, in parallel.
template <class T, Transposed Which = Transposed::neither>
void multiply(MatrixRef<T> out, const ConstMatrixRef<T>& left, const ConstMatrixRef<T>& right) {
  multiply_views<T>(view_of(out), view_of(left), view_of(right), Which);
}

template <class T, Transposed Which = Transposed::neither>
Matrix<T> product(const ConstMatrixRef<T>& left, const ConstMatrixRef<T>& right) {
  Matrix<T> out(Which == Transposed::left ? left.cols() : left.rows(),
                Which == Transposed::right ? right.rows() : right.cols());
  multiply<T, Which>(out, left, right);
  return out;
}

/// Copies the lower triangle over the upper one.
template <class T>
void mirror_lower(MatrixRef<T> matrix);

inline constexpr Index cholesky_tile = 128;

/// Replaces the lower triangle of A by L, where A = L·Lᵀ. False if A is not positive definite.
/// Entries of the upper triangle within `cholesky_tile` of the diagonal are overwritten too.
template <class T>
bool factor_cholesky(MatrixRef<T> matrix);

/// Replaces each row b of `rows` by A⁻¹b, or by L⁻¹b, given the factor L of A.
template <class T>
void solve_cholesky(const ConstMatrixRef<T>& factor, MatrixRef<T> rows, Inverse which = Inverse::of_product);

template <class T>
T cholesky_logdet(const Matrix<T>& factor);

/// Estimates ‖D·A⁻¹·D‖ for D = diag(scale), by inverse iteration on the Cholesky factor of A.
template <class T>
T scaled_inverse_norm(const Matrix<T>& factor, const Vector<T>& scale);

/// The same for A scaled to a unit diagonal. Rounding in a Cholesky factorisation is amplified by this
/// norm, not by the unscaled one.
template <class T>
T scaled_inverse_norm(const Matrix<T>& factor);

/// A ≈ factor·factorᵀ for a positive semi-definite A. Columns from `rank` on are zero, and column r
/// eliminated row `order[r]`.
template <class T>
struct PivotedCholesky {
  Matrix<T> factor;
  std::vector<Index> order;
  Index rank = 0;

  /// Stops when every remaining pivot is at most `tolerance` times its own diagonal entry.
  PivotedCholesky(const Matrix<T>& matrix, const T& tolerance);
};

/// One step of Gram–Schmidt: takes the orthonormal or zero rows of `basis` out of `vector`, and scales
/// it to length 1. If less than `tolerance` of it is left, it becomes zero and the result is false.
bool orthonormalise(Eigen::Ref<Vector<double>> vector, const ConstMatrixRef<double>& basis, double tolerance);

}  // namespace fisherform::detail
