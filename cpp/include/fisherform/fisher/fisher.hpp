// F = E[Σ_p ∇f_p ∇f_pᵀ] of one network under one input distribution: the public operator.
#pragma once

#include <memory>

#include "../model/checks.hpp"
#include "../model/inputs.hpp"
#include "../solvers/options.hpp"
#include "estimates.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {

class ExtendedPrecision;

namespace detail {
struct FisherAccess;
struct FisherState;
}  // namespace detail

/// Keeps work arrays and factors between calls, so one object serves one thread at a time. Vectors and
/// matrices run over the free parameters; theta is always whole.
///
/// With ReLU, leaky ReLU, abs or a power, rescaling a unit changes nothing, so F is singular. Solves, the
/// inverse and rcond leave those *scaling directions* out; "singular" below means any further null vector.
class Fisher {
 public:
  Fisher(const Network& network, Inputs inputs, Mask free = {});
  Fisher(Fisher&&) noexcept;
  Fisher& operator=(Fisher&&) noexcept;
  ~Fisher();

  /// Lets spectra, log-determinants and solves move beyond double. The table must outlive this object.
  void use(const ExtendedPrecision& extended);

  /// Takes new weights and reuses all storage. After an exception the old weights stay.
  void update(const VectorView& theta);

  Index size() const;

  /// Fills any row- or column-major matrix or block of the right size.
  template <class Derived>
  void dense(Eigen::MatrixBase<Derived>& out) {
    if (out.rows() != size() || out.cols() != size() || out.derived().innerStride() != 1) {
      detail::reject("out must be ", size(), " x ", size(), " with contiguous rows or columns, but is ",
                     out.rows(), " x ", out.cols());
    }
    detail::require_storage("out", out);
    fill(out.derived().data(), out.derived().outerStride());
  }
  template <class Derived>
  void dense(Eigen::MatrixBase<Derived>&& out) {
    dense(out);
  }
  Matrix<double> dense();

  /// F[J_i, J_j], whatever the mask.
  Matrix<double> block(Index i, Index j) const;

  /// out = F·v, without forming F. The two may be the same vector.
  void apply(const VectorView& v, Eigen::Ref<Vector<double>> out);
  Vector<double> operator*(const VectorView& v);

  Vector<double> diagonal() const;
  double trace() const;

  /// Solves (F + damping·I)·x = g for each column of g. Conjugate gradients meet rtol on the residual
  /// ‖g − A·x‖/‖g‖, unless rounding puts that out of reach. Then they meet it, as the direct methods do, on
  /// the backward error ‖g − A·x‖/(‖A‖‖x‖ + ‖g‖). Otherwise it throws
  /// ConvergenceError. Without damping x is the least-squares solution of least norm, and it throws
  /// SingularFisherError if F is singular by structure.
  Solution solve(const Eigen::Ref<const Eigen::MatrixXd>& g, const SolveOptions& options = {});
  /// More about the latest solve that returned.
  SolveDetails solve_details() const;

  /// (F + damping·I)⁻¹, exactly symmetric. Without damping it is zero along the scaling directions.
  Computed<Eigen::MatrixXd> inverse(double damping = 0, int digits = 0);

  /// log|F + damping·I|: −∞ if there is no damping and F has any null vector by structure.
  Computed<double> logdet(double damping = 0, int digits = 0);
  /// The same without the eigenvalues that are zero by structure.
  Computed<double> pseudo_logdet(double damping = 0, int digits = 0);

  /// Ascending, and never negative. Those that are zero by structure are exactly zero.
  Computed<Vector<double>> eigenvalues(int digits = 0);

  /// λmin/λmax: 0 if F is singular by structure.
  Computed<double> rcond(int digits = 0);

  // None of these forms a large F. The damping is positive.
  /// log|F + damping·I|
  Estimate estimate_logdet(double damping, const Probes& probes = {});
  /// tr F·(F + damping·I)⁻¹
  Estimate effective_dimension(double damping, const Probes& probes = {});
  SpectralDensity spectral_density(const DensityOptions& options = {});
  double frobenius_norm();

 private:
  friend struct detail::FisherAccess;
  void fill(double* out, Index stride);

  std::unique_ptr<detail::FisherState> state_;
};

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
