// The solvers in an extended scalar type.
#pragma once

#include "../support/extended_scalar.hpp"
#include "direct.ipp"
#include "precision.hpp"
#include "spectrum.ipp"
#include "split.ipp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

template <class T>
class RungOf final : public Rung {
 public:
  explicit RungOf(const Problem<double>& problem)
      : fisher_(widen(problem.fisher.weights()), problem.fisher.inputs(), problem.fisher.layout().free()),
        solvers_(solvers_for<T>({fisher_, problem.scalings, problem.services})) {}

  Solvers& solvers() override { return solvers_; }

  ResultError fill(StridedMap<double> out) override {
    const Matrix<T> matrix = fisher_.dense();
    T largest = 0;
    for (Index u = 0; u < matrix.rows(); ++u) {
      largest = std::max(largest, matrix(u, u));
      for (Index v = 0; v <= u; ++v) out(u, v) = out(v, u) = static_cast<double>(matrix(u, v));
    }
    return entries_error(fisher_.entry_error(), largest);
  }

  ResultError diagonal(Vector<double>& out) override {
    const Vector<T> diagonal = free_diagonal(fisher_);
    for (Index u = 0; u < diagonal.size(); ++u) out[u] = static_cast<double>(diagonal[u]);
    return entries_error(fisher_.entry_error(), largest_entry(diagonal));
  }

 private:
  static Weights<T> widen(const Weights<double>& narrow) {
    Weights<T> wide(narrow.shape(), narrow.activation, Vector<double>::Zero(narrow.layout.size()));
    for (Index at = 0; at < narrow.augmented.size(); ++at) wide.augmented[at] = T(narrow.augmented[at]);
    return wide;
  }

  FisherOperator<T> fisher_;
  Solvers solvers_;
};

template <class T>
WorkingPrecision working_precision() {
  return {std::numeric_limits<T>::digits10, multiply_add_time<T>, sizeof(T) <= 16 ? 8.0 : 80.0,
          [](const Problem<double>& problem) -> std::unique_ptr<Rung> {
            return std::make_unique<RungOf<T>>(problem);
          }};
}

}  // namespace detail

/// 32 digits in double-double, then 100.
inline const ExtendedPrecision& extended_precision() {
  static const ExtendedPrecision table({detail::working_precision<detail::Extended<32>>(),
                                        detail::working_precision<detail::Extended<100>>()});
  return table;
}

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
