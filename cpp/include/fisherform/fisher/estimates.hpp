// The results of Fisher's estimates. A standard error covers the random probes and the quadrature, and is
// 0 where the result is exact.
#pragma once

#include <cstdint>

#include "../support/types.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {

struct Estimate {
  double value, standard_error;
};

struct Probes {
  std::uint64_t seed = 0;
  Index count = 24;  ///< at least 4
};

struct DensityOptions {
  Probes probes{0, 12};
  Index steps = 128;       ///< of Lanczos's method: more resolve smaller eigenvalues
  Index bins = 30;         ///< the first from 0, and the others of equal width in the logarithm
  Vector<double> edges{};  ///< rising; if given, they replace `bins`
};

/// The share of the eigenvalues in each bin [edges[b], edges[b + 1]).
struct SpectralDensity {
  Vector<double> edges, value, standard_error;
};

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
