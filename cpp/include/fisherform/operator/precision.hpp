// What the core asks of a working precision.
#pragma once

#include <memory>
#include <vector>

#include "../model/inputs.hpp"
#include "../support/parallel.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

inline constexpr double unresolved = std::numeric_limits<double>::infinity();

struct PlainProblem {
  const Weights<double>& weights;
  const Inputs& inputs;
  const Mask& free;
};

/// The `count` largest eigenvalues, of which none is one of the `nullity` known zeros unless it must be.
struct SpectrumRequest {
  Index count, nullity;
  bool vectors;
};

/// Each result estimates its own rounding error: relative, except for a logarithm.
struct PlainSpectrum {
  std::vector<double> values, vectors;  // ascending; one vector after another
  double error;
};

struct PlainLogdet {
  double value, error;
};

/// A Cholesky factor of F + damping·I.
struct Factorization {
  Factorization() = default;
  Factorization(const Factorization&) = delete;
  Factorization& operator=(const Factorization&) = delete;
  virtual ~Factorization() = default;
  /// Solves in place for `count` vectors, stored one after another.
  virtual void solve(double* vectors, Index count) const = 0;
  double error = unresolved;
  double norm = 0;  // a lower bound on the matrix's 2-norm
};

/// If a factorisation breaks down and `repair` is set, it is repeated with a diagonal shift of the
/// size of rounding error. Either way the result is flagged as unresolved.
struct WorkingPrecision {
  int digits;
  PlainSpectrum (*spectrum)(const PlainProblem&, const SpectrumRequest&);
  PlainLogdet (*logdet)(const PlainProblem&, double damping, bool repair);
  std::unique_ptr<Factorization> (*factor)(const PlainProblem&, double damping, bool repair);
};

}  // namespace detail

/// Opaque. See extended.hpp.
class ExtendedPrecision {
 public:
  explicit ExtendedPrecision(std::vector<detail::WorkingPrecision> rungs) : rungs_(std::move(rungs)) {}

 private:
  friend class Fisher;
  std::vector<detail::WorkingPrecision> rungs_;  // by rising precision
};

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
