// Extended precision for spectra, log-determinants and solves. This is the only public header that
// needs Boost (Multiprecision and Math, headers only):
//   fisher.use(fisherform::extended_precision());
// F is built in the higher precision, not just factored in it: near a singularity, rounding its
// entries to double already destroys the small eigenvalues.
#pragma once

#include "fisher/direct.hpp"
#include "fisher/spectrum.hpp"
#include "support/multiprecision.hpp"

namespace fisherform {
namespace detail {

inline Inputs inputs_from(const PlainProblem& problem) {
  const Index n = problem.shape.inputs;
  if (problem.samples != nullptr)
    return Inputs::samples(Eigen::Map<const Matrix<double>>(problem.samples, problem.sample_count, n));
  Vector<double> weights(problem.components.size());
  std::vector<Gaussian> components;
  for (const PlainGaussian& plain : problem.components) {
    weights[static_cast<Index>(components.size())] = plain.weight;
    const Eigen::Map<const Vector<double>> mean(plain.mean, plain.mean != nullptr ? n : 0);
    components.push_back(InputsAccess::checked_gaussian(
        Eigen::Map<const Vector<double>>(plain.variances, n),
        Eigen::Map<const Matrix<double>>(plain.covariance, plain.covariance != nullptr ? n : 0, n), mean));
  }
  return Inputs::mixture(weights, components);
}

template <class T, class Work>
auto in_precision(const PlainProblem& problem, const Work& work) {
  const InterruptScope scope(problem.interrupt);
  const Eigen::Map<const Vector<double>> theta(problem.theta.data(), problem.shape.parameters());
  FisherOperator<T> fisher({problem.shape, problem.activation, theta}, inputs_from(problem), problem.free);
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
  static const ExtendedPrecision table(
      {detail::working_precision<detail::Quad>(), detail::working_precision<detail::Hundred>()});
  return table;
}

}  // namespace fisherform
