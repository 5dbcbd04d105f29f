// The second level of the preconditioner: an exact solve on the few directions where F is far from a
// Kronecker product. Those are the whole second layer and, for each unit, J_i along itself and the
// direction that shifts the unit's input by a constant.
#pragma once

#include "../../moments/tiles.hpp"
#include "../../operator/samples.hpp"
#include "../../operator/scalings.hpp"
#include "kronecker.hpp"

namespace fisherform::detail {

/// One direction d_i for each unit, multiplied by everything that Q1 and Q2 are made of.
struct DirectionProducts {
  Matrix<double> with_s;     // d_i·s_j
  Vector<double> with_mean;  // d_i·μ
  Matrix<double> spread;     // row i is Σ·d_i

  DirectionProducts(const Matrix<double>& directions, const Units<double>& units)
      : with_s(product<double, Transposed::right>(directions, units.s())),
        with_mean(directions.lazyProduct(units.mu().transpose())),
        spread(directions.rows(), units.gaussian().size()) {
    multiply_by_covariance<double>(units.gaussian(), spread, directions.leftCols(spread.cols()));
  }
  /// The products of d_i, and then of d_j, with the span of the pair (i, j).
  Span<double> of_first(Index i, Index j) const { return {with_mean[i], with_s(i, i), with_s(i, j)}; }
  Span<double> of_second(Index i, Index j) const { return {with_mean[j], with_s(j, i), with_s(j, j)}; }
};

class CoarseSpace {
 public:
  static Index size_for(const Layout& layout) {
    return layout.units() * (layout.shape().outputs + (layout.shape().bias ? 2 : 1));
  }
  static bool affordable(const Layout& layout) {
    constexpr Index largest = 8400;
    return size_for(layout) <= largest;
  }

  /// `free` is an augmented vector of ones and zeros, and `shift` is empty or has v·x as constant as it can
  /// be.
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
    if (damping < 1e-13 * typical) pin_scalings(fisher, matrix);
    factor_ = std::make_unique<Cholesky<double>>(std::move(matrix), damping, true);
    present_ = (present.array() > 0).cast<double>();
    coefficients_.resize(size);
  }

  /// The coarse coordinates run over each set of directions, and then over the second layer.
  Index size() const { return present_.size(); }
  const std::vector<Matrix<double>>& directions() const { return directions_; }

  /// Bᵀ·(Zᵀ(F + damping·I)Z)⁻¹·B, where B has a row for each coarse coordinate.
  Matrix<double> inverse_form(const Matrix<double>& B) const {
    Matrix<double> solved = B.transpose() * present_.asDiagonal();
    factor_->solve(solved.data(), solved.rows());
    return product<double>(solved, B);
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
    Matrix<double> earlier(count(), rows.cols());
    for (Index i = 0; i < k_; ++i) {
      for (Index r = 0; r < count(); ++r) earlier.row(r) = directions_[r].row(i);
      orthonormalise(rows.row(i).transpose(), earlier, 1e-6);
    }
    directions_.push_back(std::move(rows));
  }

  /// A scaling direction that lies in this space is a null vector of its matrix. Doubling one diagonal entry
  /// of it changes solutions only along that direction, where they would otherwise be huge.
  void pin_scalings(const FisherOperator<double>& fisher, Matrix<double>& matrix) const {
    const Weights<double>& weights = fisher.weights();
    for (Index i = 0; weights.traits().homogeneity > 0 && i < layout_.shape().units; ++i) {
      const auto J = weights.first().row(i);
      double inside = 0;
      for (const Matrix<double>& directions : directions_) inside += square(directions.row(i).dot(J));
      if (inside < (1 - 1e-13) * J.squaredNorm() ||
          !has_scaling_direction(weights.augmented.data(), fisher.layout(), i))
        continue;
      Index p = 0;
      if (weights.second().col(i).cwiseAbs().maxCoeff(&p) > 0)
        matrix.diagonal()[second_start() + p * k_ + i] *= 2;
    }
  }

  /// Adds to the lower triangle of ZᵀFZ.
  void add_component(const Weights<double>& weights, PairMoments<double>& pairs,
                     Matrix<double>& matrix) const {
    const Units<double>& units = pairs.units();
    const Index n = layout_.shape().inputs;
    const UnitArrays<double> arrays = units.arrays();
    const auto w = weights.second();
    std::vector<DirectionProducts> along;
    for (Index r = 0; r < count(); ++r) {
      along.emplace_back(directions_[r], units);
      for (Index t = 0; t <= r; ++t) {
        const Matrix<double> through_sigma =
            product<double, Transposed::right>(along[r].spread, directions_[t].leftCols(n));
        pairs.for_each_pair([&](Index i, Index j, const Moments<double>& m) {
          const Span<double> left = along[r].of_first(i, j), right = along[t].of_second(i, j);
          const double scale = pairs.share() * coupling<double>(arrays, i, arrays, j);
          matrix(r * k_ + i, t * k_ + j) += q1_form(m, scale, left, through_sigma(i, j), right);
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
  Vector<double> present_;  // 1 for a coordinate that takes part, and otherwise 0
  Vector<double> coefficients_;
};

}  // namespace fisherform::detail
