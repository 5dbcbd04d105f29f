// A correction to the Kronecker level for the directions that change the network's linear part: the
// columns of L, which move every J_i by w_i·δ. F is large along them, as G ⊗ Σ predicts, but the coarse
// directions undo nearly all of that. So they get the inverse of what is left, the Schur complement
//   S = LᵀAL − LᵀAZ·(ZᵀAZ)⁻¹·ZᵀAL,   where A = F + damping·I.
#pragma once

#include "coarse_space.hpp"

namespace fisherform::detail {

class LinearPart {
 public:
  /// Orthonormal combinations of the rows of w. There are none where the correction does not apply or
  /// would cost more than it saves.
  static std::vector<Vector<double>> patterns(const FisherOperator<double>& fisher) {
    constexpr Index most_inputs = 3000, most_outputs = 4;
    const Shape& shape = fisher.shape();
    std::vector<Vector<double>> found;
    if (fisher.samples() != nullptr || !fisher.layout().all_of_J_free() || shape.units <= shape.outputs ||
        shape.inputs > most_inputs || shape.outputs > most_outputs) {
      return found;
    }
    for (Index p = 0; p < shape.outputs; ++p) {
      Vector<double> u = Vector<double>::Zero(fisher.layout().units());
      u.head(shape.units) = fisher.weights().second().row(p).head(shape.units);
      const double original = u.norm();
      for (const auto& earlier : found) u -= u.dot(earlier) * earlier;
      if (u.norm() > 1e-6 * original) found.push_back(u.normalized());
    }
    return found;
  }

  /// L = u ⊗ I, for one of the patterns u.
  LinearPart(FisherOperator<double>& fisher, const CoarseSpace& coarse, Vector<double> u, double damping)
      : u_(std::move(u)), k_(u_.size()), n_(fisher.shape().inputs) {
    Matrix<double> own = damping * Matrix<double>::Identity(n_, n_);
    Matrix<double> cross = Matrix<double>::Zero(coarse.size(), n_);
    for (std::size_t r = 0; r < coarse.directions().size(); ++r) {
      cross.middleRows(static_cast<Index>(r) * k_, k_) =
          damping * u_.asDiagonal() * coarse.directions()[r].leftCols(n_);
    }
    for (auto& pairs : fisher.components()) {
      add_own(fisher.weights(), pairs, own);
      add_cross(fisher.weights(), pairs, coarse, cross);
    }
    own.diagonal() *= 1 + 1e-9;  // S vanishes along a column of L that lies in the coarse space
    own -= coarse.inverse_form(cross);
    mirror_lower<double>(own);
    factor_ = std::make_unique<Cholesky<double>>(std::move(own), 0, true);
  }

  /// z += L·S⁻¹·Lᵀ·residual, on the first layers of both.
  void correct(const ConstMatrixRef<double>& residual, MatrixRef<double> z) const {
    Vector<double> change = Vector<double>::Zero(n_);
    for (Index i = 0; i < k_; ++i) change += u_[i] * residual.row(i).head(n_).transpose();
    factor_->solve(change.data(), 1);
    for (Index i = 0; i < k_; ++i) z.row(i).head(n_) += u_[i] * change.transpose();
  }

 private:
  /// Row i is Σ_j u_j·scale(i, j)·(x.mean·μ + x.own·s_i + x.other·s_j), where x = span(i, j, moments).
  template <class Scale, class Coefficients>
  Matrix<double> sum_of_spans(PairMoments<double>& pairs, const Scale& scale,
                              const Coefficients& span) const {
    Matrix<double> of_s = Matrix<double>::Zero(k_, k_);
    Vector<double> of_mean = Vector<double>::Zero(k_);
    pairs.for_each_pair([&](Index i, Index j, const Moments<double>& m) {
      const Span<double> x = span(i, j, m);
      const double weight = pairs.share() * u_[j] * scale(i, j);
      of_mean[i] += weight * x.mean;
      of_s(i, i) += weight * x.own;
      of_s(i, j) += weight * x.other;
    });
    return product<double>(of_s, pairs.units().s().leftCols(n_)) +
           of_mean.lazyProduct(pairs.units().mu().head(n_));
  }

  static auto coupling(const Weights<double>& weights) {
    return [w = weights.second()](Index i, Index j) { return w.col(i).dot(w.col(j)); };
  }

  /// Σ_j u_j·G_ij: the multiple of Σ in unit i's rows of F·L.
  Vector<double> gains(const Weights<double>& weights, PairMoments<double>& pairs) const {
    Vector<double> sum = Vector<double>::Zero(k_);
    pairs.for_each_pair([&, scale = coupling(weights)](Index i, Index j, const Moments<double>& m) {
      sum[i] += pairs.share() * u_[j] * scale(i, j) * m[M11];
    });
    return sum;
  }

  /// LᵀFL. Summed over both units of a pair, the terms that begin with s_j equal those with s_i.
  void add_own(const Weights<double>& weights, PairMoments<double>& pairs, Matrix<double>& own) const {
    const Units<double>& units = pairs.units();
    const auto beginning_with = [&](const Span<double>& first) -> Matrix<double> {
      const auto span = [&](Index, Index, const Moments<double>& m) { return q1_times<false>(m, first); };
      return u_.asDiagonal() * sum_of_spans(pairs, coupling(weights), span);
    };
    own += u_.dot(gains(weights, pairs)) * units.gaussian().dense() +
           2 * product<double, Transposed::left>(units.s().leftCols(n_), beginning_with({0, 1, 0}));
    if (units.gaussian().centred()) return;
    const Matrix<double> of_mean = beginning_with({1, 0, 0}).colwise().sum();
    own += product<double, Transposed::left>(units.mu().head(n_), of_mean);
  }

  /// ZᵀFL
  void add_cross(const Weights<double>& weights, PairMoments<double>& pairs, const CoarseSpace& coarse,
                 Matrix<double>& cross) const {
    const Vector<double> gain = gains(weights, pairs);
    Index row = 0;
    for (const Matrix<double>& directions : coarse.directions()) {
      const DirectionProducts along(directions, pairs.units());
      const auto span = [&](Index i, Index j, const Moments<double>& m) {
        return q1_times<false>(m, along.of_first(i, j));
      };
      cross.middleRows(row, k_) +=
          gain.asDiagonal() * along.spread + sum_of_spans(pairs, coupling(weights), span);
      row += k_;
    }
    for (Index p = 0; p < weights.shape().outputs; ++p, row += k_) {
      const auto reversed_q2 = [](Index, Index, const Moments<double>& m) {
        const Span<double> x = q2_span(m.transposed_where(true));
        return Span<double>{x.mean, x.other, x.own};
      };
      cross.middleRows(row, k_) +=
          sum_of_spans(pairs, [&](Index, Index j) { return weights.second()(p, j); }, reversed_q2);
    }
  }

  Vector<double> u_;
  Index k_, n_;
  std::unique_ptr<Cholesky<double>> factor_;
};

}  // namespace fisherform::detail
