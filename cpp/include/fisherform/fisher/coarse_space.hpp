// The second level of the preconditioner: an exact solve on the few directions where F is far from a
// Kronecker product. Those are the whole second layer and, for each unit, J_i along itself and the
// direction that shifts the unit's input by a constant.
#pragma once

#include "kronecker.hpp"

namespace fisherform::detail {

class CoarseSpace {
 public:
  static bool affordable(const Layout& layout) {
    constexpr Index largest = 8400;
    return layout.units() * (layout.shape().outputs + (layout.shape().bias ? 2 : 1)) <= largest;
  }

  /// `free` is a padded vector of ones and zeros, and `shift` is empty or has v·x as constant as it can be.
  CoarseSpace(FisherOperator<double>& fisher, const Vector<double>& free, const Vector<double>& shift,
              double damping)
      : layout_(fisher.weights().layout), k_(layout_.units()) {
    Matrix<double> radial = fisher.weights().first();
    radial.rightCols(layout_.width() - layout_.shape().inputs).setZero();
    add_directions(radial.cwiseProduct(layout_.first(free)));
    if (shift.size() > 0) add_directions(layout_.first(free) * shift.asDiagonal());
    const Index size = second_start() + layout_.shape().outputs * k_;
    Matrix<double> matrix = Matrix<double>::Zero(size, size);
    if (fisher.samples() != nullptr) fill_from_samples(fisher, matrix);
    for (auto& pairs : fisher.components()) add_component(fisher.weights(), pairs, matrix);
    mirror_lower<double>(matrix);
    // Directions that are frozen or absent become rows of the identity, and then take no part.
    Vector<double> present(size);
    for (Index r = 0; r < count(); ++r) present.segment(r * k_, k_) = directions_[r].rowwise().squaredNorm();
    present.tail(size - second_start()) = free.tail(size - second_start());
    const double typical = std::max(matrix.diagonal().maxCoeff(), 1e-300);
    for (Index u = 0; u < size; ++u) {
      if (present[u] > 0) continue;
      matrix.row(u).setZero();
      matrix.col(u).setZero();
      matrix(u, u) = typical;
    }
    factor_ = std::make_unique<Cholesky<double>>(std::move(matrix), damping, 1, true);
    coefficients_.resize(size);
  }

  /// z += Z·(Zᵀ(F + damping·I)Z)⁻¹·Zᵀ·residual, where the columns of Z are the orthonormal directions.
  void correct(const Vector<double>& residual, Vector<double>& z) {
    const Index second = coefficients_.size() - second_start();
    for (Index r = 0; r < count(); ++r) {
      coefficients_.segment(r * k_, k_) =
          directions_[r].cwiseProduct(layout_.first(residual)).rowwise().sum();
    }
    coefficients_.tail(second) = residual.tail(second);
    factor_->solve(coefficients_.data(), 1);
    for (Index r = 0; r < count(); ++r)
      layout_.first(z) += coefficients_.segment(r * k_, k_).asDiagonal() * directions_[r];
    z.tail(second) += coefficients_.tail(second);
  }

 private:
  Index count() const { return static_cast<Index>(directions_.size()); }
  Index second_start() const { return count() * k_; }

  /// Adds one direction for each unit, by Gram–Schmidt. One that adds nothing new becomes zero.
  void add_directions(Matrix<double> rows) {
    for (Index i = 0; i < k_; ++i) {
      auto row = rows.row(i);
      const double original = row.norm();
      for (const auto& earlier : directions_) row -= row.dot(earlier.row(i)) * earlier.row(i);
      row *= row.norm() > 1e-6 * original ? 1 / row.norm() : 0;
    }
    directions_.push_back(std::move(rows));
  }

  /// Adds to the lower triangle of ZᵀFZ.
  void add_component(const Weights<double>& weights, PairMoments<double>& pairs,
                     Matrix<double>& matrix) const {
    const Units<double>& units = pairs.units();
    const Index n = layout_.shape().inputs;
    const auto w = weights.second();
    std::vector<Matrix<double>> along_s;  // (i, j) is direction i times s_j
    std::vector<Vector<double>> along_mean;
    for (Index r = 0; r < count(); ++r) {
      along_s.push_back(product<double, Transposed::right>(directions_[r], units.s()));
      along_mean.emplace_back(directions_[r].lazyProduct(units.mu().transpose()));
      Matrix<double> spread(k_, n);
      units.gaussian().multiply_rows<double>(spread, directions_[r].leftCols(n));
      for (Index t = 0; t <= r; ++t) {
        const Matrix<double> through_sigma =
            product<double, Transposed::right>(spread, directions_[t].leftCols(n));
        pairs.for_each_pair([&](Index i, Index j, const Moments<double>& m) {
          const Span<double> left{along_mean[r][i], along_s[r](i, i), along_s[r](i, j)};
          const Span<double> right{along_mean[t][j], along_s[t](j, i), along_s[t](j, j)};
          const double q1 = m[M11] * through_sigma(i, j) + combine<false>(left, q1_times<false>(m, right));
          matrix(r * k_ + i, t * k_ + j) += pairs.share() * w.col(i).dot(w.col(j)) * q1;
          for (Index p = 0; t == r && p < w.rows(); ++p) {
            const Index row = second_start() + p * k_;
            matrix(row + i, r * k_ + j) += pairs.share() * w(p, j) * q2_reversed_dot<false>(m, right);
            if (r == 0) matrix(row + i, row + j) += pairs.share() * m[M00];
          }
        });
      }
    }
  }

  void fill_from_samples(const FisherOperator<double>& fisher, Matrix<double>& matrix) const {
    const Index outputs = layout_.shape().outputs;
    Matrix<double> route = Matrix<double>::Zero(outputs, matrix.cols());
    route.leftCols(second_start()) = fisher.weights().second().replicate(1, count());
    for (Index p = 0; p < outputs; ++p) route.row(p).segment(second_start() + p * k_, k_).setOnes();
    const auto features = [&](const Responses<double>& responses) {
      Matrix<double> feature(responses.x.rows(), matrix.cols());
      for (Index r = 0; r < count(); ++r) {
        feature.middleCols(r * k_, k_) =
            product<double, Transposed::right>(responses.x, directions_[r]).cwiseProduct(responses.slope);
      }
      feature.rightCols(outputs * k_) = responses.value.replicate(1, outputs);
      return feature;
    };
    average_gram<double>(fisher.weights(), *fisher.samples(), route, features, matrix);
  }

  Layout layout_;
  Index k_;
  std::vector<Matrix<double>> directions_;  // each is units × width, with rows of length 1 or 0
  std::unique_ptr<Cholesky<double>> factor_;
  Vector<double> coefficients_;
};

}  // namespace fisherform::detail
