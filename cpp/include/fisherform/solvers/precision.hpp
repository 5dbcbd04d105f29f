// The ladder of working precisions, without their scalar types.
#pragma once

#include "list.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

/// A problem rebuilt in a higher precision.
struct Rung {
  Rung() = default;
  Rung(const Rung&) = delete;
  Rung& operator=(const Rung&) = delete;
  virtual ~Rung() = default;

  virtual Solvers& solvers() = 0;
  /// Each rounds its result to double, and returns entries_error.
  virtual ResultError fill(StridedMap<double> out) = 0;
  virtual ResultError diagonal(Vector<double>& out) = 0;
};

struct WorkingPrecision {
  int digits;
  /// In nanoseconds: a multiply-add inside a matrix product, and any one operation elsewhere.
  double algebra_time, scalar_time;
  std::unique_ptr<Rung> (*rebuild)(const Problem<double>& problem);
};

class SolverChoice;

}  // namespace detail

/// Opaque. See extended.hpp.
class ExtendedPrecision {
 public:
  explicit ExtendedPrecision(std::vector<detail::WorkingPrecision> rungs) : rungs_(std::move(rungs)) {}

 private:
  friend class detail::SolverChoice;
  std::vector<detail::WorkingPrecision> rungs_;  // by rising precision
};

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
