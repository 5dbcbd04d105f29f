// From the error in the entries of F (operator/entry_error.hpp) to the error of a result.
#pragma once

#include <cmath>

#include "../operator/entry_error.hpp"

namespace fisherform::detail {

inline constexpr double six_digits = 1e-6, four_digits = 1e-4;

/// Relative, except for a logarithm. Each part comes from its namesake in EntryError.
struct ResultError {
  double rounding = 0, floor = 0, distortion = 0;

  static ResultError unknown() { return {std::numeric_limits<double>::infinity()}; }
  double total() const { return rounding + floor + distortion; }
  void add(double times, const ResultError& part) {
    rounding += times * part.rounding;
    floor += times * part.floor;
    distortion += times * part.distortion;
  }
};

/// The error of anything computed from A⁻¹, where A has `size` rows. amplify(e) estimates
/// ‖diag(√e)·A⁻¹·diag(√e)‖, and `conditioning` is that norm for the diagonal of A.
template <class T, class Amplify>
ResultError result_error(const EntryError<T>& entries, Index size, const T& conditioning,
                         const Amplify& amplify) {
  const double spread = std::sqrt(static_cast<double>(size));
  const auto amplified = [&](const Vector<T>& errors) {
    return errors.size() > 0 ? static_cast<double>(amplify(errors)) : 0.0;
  };
  const ResultError error{entries.growth * spread * static_cast<double>(T(epsilon<T>() * conditioning)),
                          spread * amplified(entries.floor), 2 * std::sqrt(amplified(entries.distortion))};
  return std::isnan(error.total()) ? ResultError::unknown() : error;
}

template <class T>
T largest_entry(const Vector<T>& values) {
  T largest = 0;
  for (Index u = 0; u < values.size(); ++u) largest = std::max(largest, values[u]);
  return largest;
}

/// The error of the eigenvalue `value`. Rounding moves each by about 2·epsilon·largest, whatever the size.
template <class T>
ResultError eigenvalue_error(const EntryError<T>& entries, Index size, const T& value, const T& largest) {
  if (!(value > std::numeric_limits<T>::min())) return ResultError::unknown();
  const T conditioning = T(2 / std::sqrt(static_cast<double>(size))) * largest / value;
  return result_error(entries, size, conditioning,
                      [&](const Vector<T>& errors) { return T(largest_entry(errors) / value); });
}

/// The error of the entries themselves, over the largest of them.
template <class T>
ResultError entries_error(const EntryError<T>& entries, const T& largest) {
  return result_error(entries, 1, T(largest > 0 ? 1 : 0), [&](const Vector<T>& errors) {
    const T error = largest_entry(errors);
    return error > 0 ? T(error / std::max(largest, error)) : error;
  });
}

/// The error of x = A⁻¹g, for a solver that has no factor of A. As one step of inverse iteration, x leans
/// towards the directions that A⁻¹ amplifies most, so Rayleigh quotients in it stand in for the norms.
inline ResultError solution_error(const EntryError<double>& entries, const Vector<double>& diagonal,
                                  const VectorView& x, const VectorView& g) {
  const auto amplify = [&, energy = std::abs(x.dot(g))](const Vector<double>& errors) {
    double sum = 0;
    for (Index u = 0; u < x.size(); ++u) sum += errors[u] * x[u] * x[u];
    return sum > 0 ? sum / energy : 0;
  };
  return result_error(entries, x.size(), amplify(diagonal), amplify);
}

}  // namespace fisherform::detail
