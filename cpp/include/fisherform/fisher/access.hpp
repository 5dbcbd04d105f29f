// What the optimizers and the Python package need beyond the public interface.
#pragma once

#include <optional>

#include "../solvers/services.hpp"
#include "fisher.hpp"

namespace fisherform::detail {

struct Eigenpairs {
  Vector<double> values;    // ascending
  Eigen::MatrixXd vectors;  // by column
};

/// Why a result is not resolved.
struct Doubt {
  /// The largest part of its error: "rounding", "floor" or "distortion", as in EntryError.
  const char* cause;
  int digits;  // that it was computed with
  bool more_digits_would_help;
};

struct FisherAccess {
  static void use(Fisher& fisher, const Services& services);
  /// A lower bound on the dimension of the null space, scaling directions included.
  static Index nullity(Fisher& fisher);
  /// About the latest result.
  static Doubt doubt(const Fisher& fisher);
  /// Each recomputes its entries with more digits if they need them, and says whether they are resolved.
  static bool improve_dense(Fisher& fisher, StridedMap<double> matrix, int digits);
  static bool improve_diagonal(Fisher& fisher, Vector<double>& diagonal, int digits);
  /// The `count` largest.
  static Computed<Eigenpairs> eigenpairs(Fisher& fisher, Index count, int digits);

  /// The natural gradient (F + damping·I)⁺·g, or nothing if it cannot be had. A `candidate` is judged by
  /// its loss afterwards, so it is not worth a long solve or more digits, and with damping it may be rough.
  static std::optional<Vector<double>> direction(Fisher& fisher, const VectorView& g, double damping,
                                                 bool candidate);
};

}  // namespace fisherform::detail
