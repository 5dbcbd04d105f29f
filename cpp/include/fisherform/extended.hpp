// Extended precision for spectra, log-determinants and solves. This is the only public header that
// needs Boost (Multiprecision and Math, headers only):
//   fisher.use(fisherform::extended_precision());
// F is built in the higher precision, not just factored in it: near a singularity, rounding its
// entries to double already destroys the small eigenvalues.
#pragma once

#include "fisherform.hpp"
#include "kernels.hpp"
#include "operator/operator.ipp"
#include "solvers/direct.hpp"
#include "solvers/spectrum.hpp"
#include "support/extended_scalar.hpp"
#include "support/linear_algebra.ipp"

// The Python module builds these in a file of their own.
#ifndef FISHERFORM_SCALARS_COMPILED
#include "support/extended_scalar.ipp"
#endif

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

template <class T, class Work>
auto in_precision(const PlainProblem& problem, const Work& work) {
  Weights<T> weights(problem.weights.shape(), problem.weights.activation,
                     Vector<T>::Zero(problem.weights.layout.size()));
  weights.augmented = problem.weights.augmented.template cast<T>();
  FisherOperator<T> fisher(std::move(weights), problem.inputs, problem.free);
  return work(fisher);
}

template <class T>
WorkingPrecision working_precision() {
  return {std::numeric_limits<T>::digits10,
          [](const PlainProblem& problem, const SpectrumRequest& request) {
            return in_precision<T>(problem, [&](auto& fisher) { return spectrum_of(fisher, request); });
          },
          [](const PlainProblem& problem, double damping, bool repair) {
            return in_precision<T>(problem, [&](auto& fisher) { return logdet_of(fisher, damping, repair); });
          },
          [](const PlainProblem& problem, double damping, bool repair) -> std::unique_ptr<Factorization> {
            return in_precision<T>(problem,
                                   [&](auto& fisher) { return factor_fisher(fisher, damping, repair); });
          }};
}

}  // namespace detail

/// 33 digits, then 100.
inline const ExtendedPrecision& extended_precision() {
  static const ExtendedPrecision table({detail::working_precision<detail::Extended<33>>(),
                                        detail::working_precision<detail::Extended<100>>()});
  return table;
}

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
