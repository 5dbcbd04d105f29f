// Eigen's dense kernels, spread over fixed tiles so that they are parallel, interruptible and the
// same for any thread count. Every product goes through one function, which also keeps builds short.
#pragma once

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "parallel.hpp"

namespace fisherform::detail {

enum class Transposed { neither, left, right };

/// out += sign·left·right, on the calling thread.
template <class T, Transposed Which = Transposed::neither>
EIGEN_DONT_INLINE void add_product(MatrixRef<T> out, const ConstMatrixRef<T>& left,
                                   const ConstMatrixRef<T>& right, const T& sign = T(1)) {
  if constexpr (Which == Transposed::left) {
    out.noalias() += sign * left.transpose() * right;
  } else if constexpr (Which == Transposed::right) {
    out.noalias() += sign * left * right.transpose();
  } else {
    out.noalias() += sign * left * right;
  }
}

template <class T>
inline constexpr Index product_tile = std::is_same_v<T, double> ? 256 : 32;

/// out = left·right, in parallel.
template <class T, Transposed Which = Transposed::neither>
void multiply(MatrixRef<T> out, const ConstMatrixRef<T>& left, const ConstMatrixRef<T>& right) {
  const Index depth = Which == Transposed::left ? left.rows() : left.cols();
  const Index tile =
      std::max(out.rows(), out.cols()) > product_tile<T> ? product_tile<T> : product_tile<T> / 2;
  const Index across = blocks_of(out.cols(), tile);
  const int threads = threads_for(multiply_add_time<T> * static_cast<double>(out.size() * depth));
  parallel_for(blocks_of(out.rows(), tile) * across, threads, [&](Index task, int) {
    const Index row = task / across * tile, height = std::min(tile, out.rows() - row);
    const Index col = task % across * tile, width = std::min(tile, out.cols() - col);
    auto target = out.block(row, col, height, width);
    target.setZero();
    add_product<T, Which>(
        target,
        Which == Transposed::left ? left.block(0, row, depth, height) : left.block(row, 0, height, depth),
        Which == Transposed::right ? right.block(col, 0, width, depth) : right.block(0, col, depth, width));
  });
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
void mirror_lower(MatrixRef<T> matrix) {
  constexpr Index tile = 32;
  const Index size = matrix.rows();
  parallel_for(blocks_of(size, tile), threads_for(static_cast<double>(size * size)), [&](Index task, int) {
    for (Index j = task * tile; j < size; ++j) {
      for (Index i = task * tile; i < std::min(j, (task + 1) * tile); ++i) matrix(i, j) = matrix(j, i);
    }
  });
}

inline constexpr Index cholesky_tile = 128;

/// Replaces the lower triangle of A by L, where A = L·Lᵀ. False if A is not positive definite.
/// Entries of the upper triangle within `cholesky_tile` of the diagonal are overwritten too.
template <class T>
bool factor_cholesky(MatrixRef<T> matrix) {
  using std::sqrt;
  const Index size = matrix.rows();
  if (size <= 16) {
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j <= i; ++j) {
        T entry = matrix(i, j);
        for (Index a = 0; a < j; ++a) entry -= matrix(i, a) * matrix(j, a);
        if (j == i && !(entry > 0)) return false;
        matrix(i, j) = j < i ? T(entry / matrix(j, j)) : T(sqrt(entry));
      }
    }
    return true;
  }
  const Index tile = size > cholesky_tile && std::is_same_v<T, double> ? cholesky_tile : 16;
  for (Index first = 0; first < size; first += tile) {
    const Index width = std::min(tile, size - first), next = first + width;
    auto pivot = matrix.block(first, first, width, width);
    if (!factor_cholesky<T>(pivot)) return false;
    const Index tiles = blocks_of(size - next, tile);
    const int threads =
        threads_for(multiply_add_time<T> * static_cast<double>(square(size - next) * width) / 2);
    const auto height = [&](Index row) { return std::min(tile, size - row); };
    parallel_for(tiles, threads, [&](Index task, int) {
      const Index row = next + task * tile;
      MatrixRef<T> panel = matrix.block(row, first, height(row), width);
      pivot.template triangularView<Eigen::Lower>().solveInPlace(panel.transpose());
    });
    parallel_for(tiles, threads, [&](Index task, int) {
      const Index row = next + (tiles - 1 - task) * tile;  // the longest rows first
      const Index length = row + height(row) - next;
      add_product<T, Transposed::right>(matrix.block(row, next, height(row), length),
                                        matrix.block(row, first, height(row), width),
                                        matrix.block(next, first, length, width), T(-1));
    });
  }
  return true;
}

/// Replaces each row b of `rows` by A⁻¹b, given the factor of A.
template <class T>
void solve_cholesky(const Matrix<T>& factor, MatrixRef<T> rows) {
  const Index size = factor.rows();
  if (rows.rows() == 1) {
    auto x = rows.row(0);
    for (Index i = 0; i < size; ++i) x[i] = (x[i] - factor.row(i).head(i).dot(x.head(i))) / factor(i, i);
    for (Index i = size - 1; i >= 0; --i) {
      x[i] /= factor(i, i);
      x.head(i) -= T(x[i]) * factor.row(i).head(i);
    }
    return;
  }
  const Index tile = product_tile<T> / 2;
  const int threads = threads_for(multiply_add_time<T> * static_cast<double>(factor.size() * rows.rows()));
  parallel_for(blocks_of(rows.rows(), tile), threads, [&](Index task, int) {
    MatrixRef<T> part = rows.middleRows(task * tile, std::min(tile, rows.rows() - task * tile));
    factor.template triangularView<Eigen::Lower>().solveInPlace(part.transpose());
    factor.transpose().template triangularView<Eigen::Upper>().solveInPlace(part.transpose());
  });
}

template <class T>
T cholesky_logdet(const Matrix<T>& factor) {
  using std::log;
  T sum = 0;
  for (Index i = 0; i < factor.rows(); ++i) sum += 2 * log(factor(i, i));
  return sum;
}

/// Estimates ‖A⁻¹‖ for A scaled to a unit diagonal, by inverse iteration on its Cholesky factor.
/// Rounding in a Cholesky factorisation is amplified by this norm, not by the unscaled one.
template <class T>
T scaled_inverse_norm(const Matrix<T>& factor) {
  const Index size = factor.rows();
  Matrix<T> scale(1, size), x(1, size);
  for (Index i = 0; i < size; ++i) {
    scale(i) = factor.row(i).head(i + 1).norm();
    x(i) = std::sin(static_cast<double>(square(i + 1)));  // no pattern that a null vector could share
  }
  for (int step = 0; step < 3; ++step) {
    x = x.cwiseProduct(scale) / x.norm();
    solve_cholesky<T>(factor, x);
    x = x.cwiseProduct(scale);
  }
  return x.norm();
}

/// A ≈ factor·factorᵀ for a positive semi-definite A. Columns from `rank` on are zero, and column r
/// eliminated row `order[r]`.
template <class T>
struct PivotedCholesky {
  Matrix<T> factor;
  std::vector<Index> order;
  Index rank = 0;

  /// Stops when every remaining pivot is at most `tolerance` times its own diagonal entry.
  PivotedCholesky(const Matrix<T>& matrix, const T& tolerance)
      : factor(Matrix<T>::Zero(matrix.rows(), matrix.rows())), order(matrix.rows()) {
    using std::sqrt;
    std::iota(order.begin(), order.end(), Index{0});
    Vector<T> remaining = matrix.diagonal();
    const auto share = [&](Index i) { return matrix(i, i) > 0 ? T(remaining[i] / matrix(i, i)) : T(0); };
    for (auto next = order.begin(); next != order.end(); ++next, ++rank) {
      check_interrupt();
      std::iter_swap(
          next, std::max_element(next, order.end(), [&](Index i, Index j) { return share(i) < share(j); }));
      const Index pivot = *next;
      if (!(share(pivot) > tolerance)) break;
      factor(pivot, rank) = sqrt(remaining[pivot]);
      for (auto other = next + 1; other != order.end(); ++other) {
        const T known = factor.row(*other).head(rank).dot(factor.row(pivot).head(rank));
        factor(*other, rank) = (matrix(*other, pivot) - known) / factor(pivot, rank);
        remaining[*other] -= square(factor(*other, rank));
      }
    }
  }
};

}  // namespace fisherform::detail
