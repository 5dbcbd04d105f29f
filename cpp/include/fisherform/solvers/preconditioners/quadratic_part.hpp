// A correction to the Kronecker level for units with Eφ″ ≠ 0, under one Gaussian and with one
// output. A step V changes the network's quadratic part by sym(BᵀV), where row i of B is w_i·Eφ″·s_i.
// G ⊗ M, with M = E[xxᵀ], also charges for the antisymmetric part, which changes nothing. Take the pairs
// (u_a, r_a) with B·r = σ·G·u and Bᵀ·u = σ·M·r, of unit length in G and M. Along u_a·r_bᵀ − u_b·r_aᵀ,
// F is only 1 − σ_a·σ_b times the Kronecker product.
#pragma once

#include "kronecker.hpp"

namespace fisherform::detail {

class QuadraticPart {
 public:
  static bool applies(FisherOperator<double>& fisher, const KroneckerFactor& units,
                      const KroneckerFactor& inputs) {
    constexpr Index most_pairs = 2000;
    return single_gaussian(fisher.inputs()) != nullptr && fisher.shape().outputs == 1 &&
           fisher.layout().all_of_J_free() &&
           !(fisher.components()[0].units().centred() && fisher.weights().traits().reflection.sign < 0) &&
           units.dense.size() > 0 && (inputs.dense.size() > 0 || may_square(fisher.inputs(), 0)) &&
           std::min(units.dense.rows(), inputs.diagonal.size()) <= most_pairs &&
           single_gaussian(fisher.inputs())->variances.mean() > 0;
  }

  QuadraticPart(FisherOperator<double>& fisher, Matrix<double> G, Matrix<double> M, double damping,
                const Services& services) {
    const Units<double>& units = fisher.components()[0].units();
    Matrix<double> B = units.s();
    for (Index i = 0; i < units.size(); ++i)
      B.row(i) *= fisher.weights().second()(0, i) * units.mean_curvature(i);
    // These shifts stand in for the damping. Without them, directions that it dominates are overcorrected.
    const double variance = units.gaussian().variances.mean();
    G.diagonal().array() += 10 * damping / variance + 1e-12 * G.diagonal().maxCoeff();
    M.diagonal().array() += 5e-3 * variance;
    if (!factor_cholesky<double>(G) || !factor_cholesky<double>(M)) return;
    const Vector<double> sigma = M.rows() <= G.rows() ? find_pairs(G, M, B, u_, r_, services)
                                                      : find_pairs(M, G, B.transpose(), r_, u_, services);
    const Eigen::ArrayXXd products = sigma.lazyProduct(sigma.transpose()).array().min(1 - 1e-6);
    gains_ = 0.5 * products / (1 - products);
  }

  /// Adds the correction to z, on the first layers of both.
  void correct(const ConstMatrixRef<double>& residual, MatrixRef<double> z) const {
    if (gains_.rows() < 2) return;
    const Matrix<double> X = product<double, Transposed::right>(product<double>(u_, residual), r_);
    const Matrix<double> twist = (X - X.transpose()).cwiseProduct(gains_);
    z += product<double, Transposed::left>(u_, product<double>(twist, r_));
  }

 private:
  /// The pairs whose σ is large enough to matter, by row, from Cholesky factors of the two metrics.
  static Vector<double> find_pairs(const Matrix<double>& large, const Matrix<double>& small,
                                   const Matrix<double>& B, Matrix<double>& of_large,
                                   Matrix<double>& of_small, const Services& services) {
    Matrix<double> whitening = Matrix<double>::Identity(small.rows(), small.rows());  // L⁻ᵀ
    solve_cholesky<double>(small, whitening, Inverse::of_factor);
    const Matrix<double> white = product<double>(B, whitening).transpose();
    Matrix<double> solved = white;
    solve_cholesky<double>(large, solved);
    Matrix<double> axes = product<double, Transposed::right>(solved, white);
    const Vector<double> squares = diagonalise(axes, true, services);
    const Index count = (squares.array() > 0.3).count();
    Vector<double> sigma = squares.tail(count).cwiseSqrt();
    of_small = product<double, Transposed::right>(axes.bottomRows(count), whitening);
    of_large = sigma.cwiseInverse().asDiagonal() * product<double>(axes.bottomRows(count), solved);
    return sigma;
  }

  Matrix<double> u_, r_, gains_;
};

}  // namespace fisherform::detail
