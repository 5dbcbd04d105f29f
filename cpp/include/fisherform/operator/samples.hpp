// The Fisher matrix averaged over the rows of a data set.
#pragma once

#include "../moments/responses.hpp"

namespace fisherform::detail {

/// out = mean(featureᵀ·feature) ∘ (routeᵀ·route), exactly symmetric. See moments/chain_rule.hpp.
template <class T, class Features>
void average_gram(const Weights<T>& weights, const Matrix<double>& X, const Matrix<T>& route,
                  const Features& features, MatrixRef<T> out) {
  const Index size = out.rows(), tile = product_tile<T> / 2, tiles = blocks_of(size, tile);
  out.setZero();
  for (Index first = 0; first < X.rows(); first += 2 * sample_block) {
    const Index count = std::min(2 * sample_block, X.rows() - first);
    const Matrix<T> feature = features(Responses<T>(weights, X.middleRows(first, count)));
    parallel_for(tiles, threads_for(multiply_add_time<T> * static_cast<double>(out.size() * count) / 2),
                 [&](Index task, int) {
                   const Index row = (tiles - 1 - task) * tile, end = std::min(row + tile, size);
                   add_product<T, Transposed::left>(out.block(row, 0, end - row, end),
                                                    feature.middleCols(row, end - row),
                                                    feature.leftCols(end));
                 });
    check_interrupt();
  }
  for (Index u = 0; u < size; ++u) {
    out.row(u).head(u + 1).array() *= route.col(u).transpose().lazyProduct(route.leftCols(u + 1)).array() /
                                      T(static_cast<double>(X.rows()));
  }
  mirror_lower<T>(out);
}

template <class T>
void sample_dense(const Weights<T>& weights, const Layout& layout, const Matrix<double>& X,
                  MatrixRef<T> out) {
  const auto features = [&](const Responses<T>& responses) { return responses.features(layout); };
  average_gram<T>(weights, X, routes(weights, layout), features, out);
}

template <class T>
Vector<T> sample_product(const Weights<T>& weights, const Matrix<double>& X, const Vector<T>& v) {
  return average_over(weights, X, v.size(), [&](const Responses<T>& responses, Index, Vector<T>& sum) {
    responses.backpropagate(weights, responses.derivative(weights, v), sum);
  });
}

template <class T>
Vector<T> sample_diagonal(const Weights<T>& weights, const Matrix<double>& X) {
  const Layout& layout = weights.layout;
  Vector<T> diagonal =
      average_over(weights, X, layout.augmented_size(), [&](const Responses<T>& r, Index, Vector<T>& sum) {
        add_product<T, Transposed::left>(layout.first(sum), r.slope.cwiseAbs2(), r.x.cwiseAbs2());
        layout.second(sum).rowwise() += r.value.colwise().squaredNorm();
      });
  layout.first(diagonal).array().colwise() *= weights.second().colwise().squaredNorm().transpose().array();
  return diagonal;
}

}  // namespace fisherform::detail
