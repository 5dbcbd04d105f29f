#pragma once

#include "../model/checks.hpp"
#include "../support/memory.hpp"
#include "evaluate.hpp"
#include "responses.hpp"

namespace fisherform::detail {

/// Calls visit(responses, first_row) for each block of X, in parallel.
template <class Visit>
void for_each_block(const Weights<double>& weights, const MatrixView& X, const Visit& visit) {
  parallel_for(blocks_of(X.rows(), sample_block), threads_for_pass(weights, X.rows()), [&](Index task, int) {
    const Index first = task * sample_block;
    visit(Responses<double>(weights, X.middleRows(first, std::min(sample_block, X.rows() - first))), first);
  });
}

FISHERFORM_DEFINE void require_samples_for(const Network& network, const MatrixView& X) {
  require_inputs(network.shape(), X.cols(), "X");
  require_finite("X", X, largest_weight);
}

FISHERFORM_DEFINE Matrix<double> evaluate(const Weights<double>& weights, const MatrixView& X) {
  Matrix<double> result(X.rows(), weights.shape().outputs);
  for_each_block(weights, X, [&](const Responses<double>& responses, Index first) {
    result.middleRows(first, responses.x.rows()) = responses.outputs(weights);
  });
  return result;
}

FISHERFORM_DEFINE Matrix<double> jacobian(const Weights<double>& weights, const Layout& layout,
                                          const MatrixView& X, Matrix<double>* outputs) {
  const Index N = weights.shape().outputs;
  require_memory("the Jacobian", X.rows() * N, layout.size(), sizeof(double),
                 "pass fewer rows of X at a time");
  const Matrix<double> route = routes(weights, layout);
  Matrix<double> result(X.rows() * N, route.cols());
  if (outputs != nullptr) outputs->resize(X.rows(), N);
  for_each_block(weights, X, [&](const Responses<double>& responses, Index first) {
    const Matrix<double> feature = responses.features(layout);
    for (Index row = 0; row < feature.rows() * N; ++row)
      result.row(first * N + row) = route.row(row % N).cwiseProduct(feature.row(row / N));
    if (outputs != nullptr) outputs->middleRows(first, feature.rows()) = responses.outputs(weights);
  });
  return result;
}

}  // namespace fisherform::detail
