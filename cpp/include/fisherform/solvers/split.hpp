// The exact split for more inputs than units. Whiten by Σ and rotate the units into their own span:
// F becomes the matrix F∥ of the same network on k inputs, plus n − k copies of the gains G. So
//   log|F| = log|F∥| + (n − k)·log|G| + k·log|Σ|,
// and for Σ = σ²I, which needs no whitening, the whole spectrum splits in the same way.
#pragma once

#include "../moments/tiles.hpp"
#include "../operator/operator.hpp"

namespace fisherform::detail {

/// `same_spectrum` asks for a split that keeps the eigenvalues, not only the determinant.
template <class T>
bool splits(const FisherOperator<T>& fisher, bool same_spectrum) {
  const GaussianData* gaussian = single_gaussian(fisher.inputs());
  if (gaussian == nullptr || !gaussian->centred() || fisher.shape().bias ||
      !fisher.layout().all_of_J_free() || fisher.shape().inputs <= fisher.shape().units ||
      !(gaussian->variances.minCoeff() > 0)) {
    return false;
  }
  return same_spectrum ? gaussian->isotropic() : gaussian->diagonal() || gaussian->factor.size() > 0;
}

template <class T>
struct Split {
  const GaussianData& gaussian;
  double variance;  // of the reduced inputs: σ² if Σ = σ²I, and otherwise 1
  Index copies;
  FisherOperator<T> parallel;
  Matrix<T> gains;  // variance·G

  explicit Split(FisherOperator<T>& fisher)
      : gaussian(*single_gaussian(fisher.inputs())),
        variance(gaussian.isotropic() ? gaussian.variances[0] : 1.0),
        copies(fisher.shape().inputs - fisher.shape().units),
        parallel(reduce(fisher, variance)),
        gains(T(variance) * parallel.gains().topLeftCorner(fisher.shape().units, fisher.shape().units)) {}

 private:
  /// Any k × k weights with the same c_ij serve.
  static FisherOperator<T> reduce(FisherOperator<T>& fisher, double variance) {
    Shape shape = fisher.shape();
    const Index k = shape.units, n = shape.inputs, rest = shape.parameters() - k * n;
    const Matrix<T> c = product<T, Transposed::right>(fisher.weights().first().topRows(k),
                                                      fisher.components()[0].units().s().topRows(k));
    shape.inputs = k;
    Weights<T> weights(shape, fisher.weights().activation, Vector<T>::Zero(shape.parameters()));
    weights.layout.first(weights.augmented).topRows(k) =
        PivotedCholesky<T>(c / T(variance), epsilon<T>()).factor;
    weights.layout.second(weights.augmented) = fisher.weights().second();
    Mask free;
    if (fisher.layout().masked()) {
      free.assign(k * k, true);
      free.insert(free.end(), fisher.layout().free().end() - rest, fisher.layout().free().end());
    }
    return {std::move(weights), Gaussian::diagonal(Vector<double>::Constant(k, variance)), std::move(free)};
  }
};

}  // namespace fisherform::detail
