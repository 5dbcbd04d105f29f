#pragma once

#include <numeric>

#include "linear_algebra.hpp"
#include "progress.hpp"

namespace fisherform::detail {

template <class T>
void multiply_views(View<T> out, View<const T> left, View<const T> right, Transposed which) {
  const Index depth = which == Transposed::left ? left.rows : left.cols;
  const Index tile = std::max(out.rows, out.cols) > product_tile<T> ? product_tile<T> : product_tile<T> / 2;
  const Index across = blocks_of(out.cols, tile);
  const int threads = threads_for(multiply_add_time<T> * static_cast<double>(out.rows * out.cols * depth));
  parallel_for(blocks_of(out.rows, tile) * across, threads, [&](Index task, int) {
    const Index row = task / across * tile, height = std::min(tile, out.rows - row);
    const Index col = task % across * tile, width = std::min(tile, out.cols - col);
    const View<T> target{out[row] + col, height, width, out.stride};
    for (Index r = 0; r < height; ++r) std::fill_n(target[r], width, T(0));
    if (depth == 0) return;
    using Part = View<const T>;
    kernels<T>().add_product(target,
                             which == Transposed::left ? Part{left.data + row, depth, height, left.stride}
                                                       : Part{left[row], height, depth, left.stride},
                             which == Transposed::right ? Part{right[col], width, depth, right.stride}
                                                        : Part{right.data + col, depth, width, right.stride},
                             which, T(1));
  });
}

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
  const Index tile = size > cholesky_tile && sizeof(T) <= 16 ? cholesky_tile : 16;
  const Stage stage("Cholesky factor");
  for (Index first = 0; first < size; first += tile) {
    if (size > cholesky_tile)
      stage.reach(1 - std::pow(static_cast<double>(size - first) / static_cast<double>(size), 3), 1.0);
    const Index width = std::min(tile, size - first), next = first + width;
    auto pivot = matrix.block(first, first, width, width);
    if (!factor_cholesky<T>(pivot)) return false;
    const Index tiles = blocks_of(size - next, tile);
    const int threads =
        threads_for(multiply_add_time<T> * static_cast<double>(square(size - next) * width) / 2);
    const auto height = [&](Index row) { return std::min(tile, size - row); };
    parallel_for(tiles, threads, [&](Index task, int) {
      const Index row = next + task * tile;
      solve_cholesky<T>(pivot, matrix.block(row, first, height(row), width), Inverse::of_factor);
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

template <class T>
void solve_cholesky(const ConstMatrixRef<T>& factor, MatrixRef<T> rows, Inverse which) {
  const Index tile = product_tile<T> / 2;
  const int threads = threads_for(multiply_add_time<T> * static_cast<double>(factor.size() * rows.rows()));
  parallel_for(blocks_of(rows.rows(), tile), threads, [&](Index task, int) {
    const auto part = view_of(rows.middleRows(task * tile, std::min(tile, rows.rows() - task * tile)));
    kernels<T>().solve_triangular(view_of(factor), part, which);
  });
}

template <class T>
T cholesky_logdet(const Matrix<T>& factor) {
  using std::log;
  T sum = 0;
  for (Index i = 0; i < factor.rows(); ++i) sum += 2 * log(factor(i, i));
  return sum;
}

template <class T>
T scaled_inverse_norm(const Matrix<T>& factor, const Vector<T>& scale) {
  Vector<T> x(factor.rows());
  // No pattern that a null vector could share.
  for (Index i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<double>(square(i + 1)));
  T norm = x.norm();
  for (int step = 0; step < 3 && norm > 0; ++step) {
    x = x.cwiseProduct(scale) / norm;
    kernels<T>().solve_triangular(view_of(factor), {x.data(), 1, x.size(), x.size()}, Inverse::of_product);
    x = x.cwiseProduct(scale);
    norm = x.norm();
  }
  return norm;
}

template <class T>
T scaled_inverse_norm(const Matrix<T>& factor) {
  Vector<T> scale(factor.rows());
  for (Index i = 0; i < scale.size(); ++i) scale[i] = factor.row(i).head(i + 1).norm();
  return scaled_inverse_norm(factor, scale);
}

template <class T>
PivotedCholesky<T>::PivotedCholesky(const Matrix<T>& matrix, const T& tolerance)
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

}  // namespace fisherform::detail
