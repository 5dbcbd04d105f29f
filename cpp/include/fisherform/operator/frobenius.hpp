// ‖F‖², the sum of the squares of the entries, without storing them.
#pragma once

#include "../support/progress.hpp"
#include "entries.hpp"

namespace fisherform::detail {

/// From all the entries, in O(size²).
inline double squared_norm_by_columns(FisherOperator<double>& fisher, double scale) {
  const EntryColumns columns(fisher);
  const Stage stage("Frobenius norm");
  const Index height = columns.strip_size(),
              batch = std::clamp<Index>((Index{1} << 22) / columns.size(), 1, 256);
  double sum = 0;
  Matrix<double> part(batch, columns.size());
  for (Index first = 0; first < columns.size(); first += height) {
    std::vector<Parameter> of;
    columns.visit(first, height, [&](Index, Parameter p) {
      if (is_free(fisher.layout(), p)) of.push_back(p);
    });
    // The strip against itself and the later ones, which stand for the earlier ones too.
    const Index width = columns.size() - first, count = static_cast<Index>(of.size());
    for (Index at = 0; at < count; at += batch) {
      stage.reach(square(columns.size()) - square(width), square(columns.size()));
      auto block = part.topLeftCorner(std::min(batch, count - at), width);
      columns.fill(&of[at], first, view_of(block));
      sum += 2 * (scale * block).squaredNorm() - (scale * block.leftCols(height)).squaredNorm();
    }
  }
  return sum;
}

/// From the pairs of units, in O(k²n + kn²). A block of the first layer is Σ_c g_c·Σ_c + XᵀNX, where X
/// has the three vectors of stein.hpp for each Gaussian c. So its norm needs only their products.
class PairNorms {
 public:
  /// Whether the units whose first layer is not all frozen have the same part of it free.
  static bool applies(const FisherOperator<double>& fisher, const Vector<double>& free) {
    const auto first = fisher.layout().first(free);
    return fisher.samples() == nullptr &&
           first.sum() == first.rowwise().maxCoeff().sum() * first.colwise().maxCoeff().sum();
  }

  PairNorms(FisherOperator<double>& fisher, const Vector<double>& free)
      : fisher_(fisher),
        free_(free),
        count_(static_cast<Index>(fisher.components().size())),
        overlaps_(count_, count_) {
    const Index k = fisher.layout().units(), n = fisher.shape().inputs;
    const Vector<double> kept = fisher.layout().first(free).colwise().maxCoeff();
    for (Index c = 0; c < count_; ++c) {
      const Units<double>& units = fisher.components()[c].units();
      Matrix<double> own(k + 1, kept.size());
      own << units.s(), units.mu();
      own *= kept.asDiagonal();
      for (Index d = 0; d < count_; ++d) {
        const GaussianData& other = fisher.components()[d].units().gaussian();
        Matrix<double>& image = vectors_.emplace_back(Matrix<double>::Zero(k + 1, kept.size()));
        multiply_by_covariance<double>(other, image.leftCols(n), own.leftCols(n));
        double overlap = 0;
        const bool diagonal = other.diagonal() || units.gaussian().diagonal();
        for (Index a = 0; a < n; ++a) {
          for (Index b = diagonal ? a : 0; b < (diagonal ? a + 1 : n); ++b)
            overlap += kept[a] * kept[b] * covariance_of(units.gaussian(), a, b) * covariance_of(other, a, b);
        }
        overlaps_(c, d) = overlap;
      }
      vectors_.push_back(std::move(own));
    }
  }

  double squared_norm(double scale) const {
    const Index k = fisher_.layout().units();
    const Stage stage("Frobenius norm");
    Vector<double> sums(k);
    parallel_for(k, threads_for(static_cast<double>(k * k * fisher_.layout().width())), [&](Index i, int) {
      stage.reach(i * i, k * k);
      Workspace workspace(count_, fisher_.layout().width());
      sums[i] = of_pair(i, i, scale, workspace);
      for (Index j = 0; j < i; ++j) sums[i] += 2 * of_pair(i, j, scale, workspace);
    });
    return sums.sum();
  }

 private:
  struct Workspace {
    Workspace(Index count, Index width)
        : X(3 * count, width), images(3 * count, width), crossing(2, width), NG(3 * count, 3 * count) {}
    Matrix<double> X, images, crossing, NG;
    std::vector<Moments<double>> moments;
  };

  /// The rows s_i, then μ, of Gaussian c on the free inputs: times Σ_d, or as they are if d is count_.
  const Matrix<double>& vectors(Index c, Index d) const { return vectors_[c * (count_ + 1) + d]; }

  void shear(Index d, Index i, Index j, const Workspace& workspace, Matrix<double>& out) const {
    for (Index c = 0; c < count_; ++c) {
      const Matrix<double>& v = vectors(c, d);
      out.row(3 * c) = v.row(v.rows() - 1);
      out.row(3 * c + 1) = v.row(i) - workspace.moments[c][Ki] * v.row(j);
      out.row(3 * c + 2) = v.row(j) - workspace.moments[c][Kj] * v.row(i);
    }
  }

  double of_pair(Index i, Index j, double scale, Workspace& work) const {
    const Layout& layout = fisher_.layout();
    const auto w = fisher_.weights().second(), second = layout.second(free_);
    const double first_i = layout.first(free_).row(i).maxCoeff(),
                 first_j = layout.first(free_).row(j).maxCoeff();
    const auto share = [&](Index c) { return scale * fisher_.components()[c].share(); };
    work.moments.clear();
    work.crossing.setZero();
    double values = 0, sum = 0;
    for (Index c = 0; c < count_; ++c) {
      const Moments<double>& m = work.moments.emplace_back(
          moments_of_pair(fisher_.weights(), fisher_.components()[c].units(), i, j));
      const Matrix<double>& v = vectors(c, count_);
      values += share(c) * m[M00];
      for (const Index side : {0, 1}) {
        const Span<double> q2 = side == 0 ? q2_span(m) : q2_reversed_span(m);
        work.crossing.row(side) +=
            share(c) * (q2.mean * v.row(v.rows() - 1) + q2.own * v.row(i) + q2.other * v.row(j));
      }
    }
    const double forward = first_i * work.crossing.row(0).squaredNorm(),
                 backward = first_j * work.crossing.row(1).squaredNorm();
    for (Index p = 0; p < w.rows(); ++p) {
      sum += second(p, i) * second(p, j) * square(values) + second(p, j) * square(w(p, i)) * forward +
             second(p, i) * square(w(p, j)) * backward;
    }
    const double coupled = first_i * first_j * w.col(i).dot(w.col(j));
    // Row 3c + r of N·X, times a vector.
    const auto through_N = [&](Index c, const double* v) {
      Moments<double> m = work.moments[c];
      m[Ki] = m[Kj] = 0;  // X is sheared already
      const Eigen::Map<const Matrix<double>> row(v, 1, layout.width());
      const Span<double> x{work.X.row(3 * c).dot(row.row(0)), work.X.row(3 * c + 1).dot(row.row(0)),
                           work.X.row(3 * c + 2).dot(row.row(0))};
      const Span<double> y = q1_factors<false>(m, share(c) * coupled, x).y;
      return std::array{y.mean, y.own, y.other};
    };
    shear(count_, i, j, work, work.X);
    for (Index col = 0; col < 3 * count_; ++col) {
      for (Index c = 0; c < count_; ++c)
        std::copy_n(through_N(c, &work.X(col, 0)).data(), 3, &work.NG(col, 3 * c));
    }
    sum += work.NG.cwiseProduct(work.NG.transpose()).sum();
    for (Index d = 0; d < count_; ++d) {
      const auto gain = [&](Index c) { return share(c) * coupled * work.moments[c][M11]; };
      shear(d, i, j, work, work.images);
      for (Index c = 0; c < count_; ++c) {
        sum += gain(c) * gain(d) * overlaps_(c, d);
        for (Index r = 0; r < 3; ++r) sum += 2 * gain(d) * through_N(c, &work.images(3 * c + r, 0))[r];
      }
    }
    return sum;
  }

  FisherOperator<double>& fisher_;
  const Vector<double>& free_;
  Index count_;
  Matrix<double> overlaps_;  // tr Σ_c·Σ_d
  std::vector<Matrix<double>> vectors_;
};

}  // namespace fisherform::detail
