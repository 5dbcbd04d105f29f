// Functions by their values at points: the rows of a data set, or the nodes of a quadrature rule.
#pragma once

#include "least_squares.hpp"
#include "model.hpp"

namespace fisherform::detail {

/// One point to a column, padded to whole packs with points of no weight.
struct Points {
  Matrix<double> x;  // then a row of ones, for the biases
  Vector<double> root_weights;

  Points(const MatrixView& X, const VectorView& weights)
      : x(Matrix<double>::Ones(X.cols() + 1, whole_packs<double>(X.rows()))),
        root_weights(Vector<double>::Zero(x.cols())) {
    x.topLeftCorner(X.cols(), X.rows()) = X.transpose();
    root_weights.head(X.rows()) = weights.cwiseSqrt();
  }
  Index size() const { return x.cols(); }

  /// Calls visit(first point, √weight·φ, √weight·φ′) for each pack.
  template <class Visit>
  FISHERFORM_INLINE void respond_to(const ActivationFunction& activation, const double* unit, Index width,
                                    const Visit& visit) const {
    for (Index t = 0; t < size(); t += double_lanes) {
      DoublePack h{};
      for (Index a = 0; a < width; ++a) h += unit[a] * load(&x(a, t));
      double value[8]{}, slope[8];
      store(value, h);
      respond(traits_of(activation), value, double_lanes, value, slope);
      visit(t, load(&root_weights[t]) * load<double>(value), load(&root_weights[t]) * load<double>(slope));
    }
  }
};

/// A trapezoid rule within a ball, good to about 1e-6 of the Kullback distance for every unit in the
/// prior's box. Null if it would need so many points that the closed forms are the better choice.
inline std::shared_ptr<const Points> quadrature(const BayesModel& model, const Inputs& inputs) {
  constexpr double most_cells = 6000;
  const Index n = inputs.size();
  const auto units = static_cast<double>(model.shape().units + model.live_teacher_units().size());
  const double radius = 6 + units / 4;  // nearly equal units differ by polynomials of high degree
  std::vector<double> coordinates, weights;
  for (const auto& [share, gaussian] : components_of(inputs)) {
    const PivotedCholesky<double> cholesky(gaussian->dense(), 1e-14);
    const Matrix<double> root = cholesky.factor.leftCols(cholesky.rank);
    Matrix<double> largest =
        model.centre.first().leftCols(n).cwiseAbs().colwise().maxCoeff().array() + model.prior.input_bound;
    for (const Index i : model.live_teacher_units())
      largest = largest.cwiseMax(model.task->teacher->first().row(i).head(n).cwiseAbs());
    const Eigen::ArrayXd step =
        0.5 / (product<double>(largest, root.cwiseAbs()).row(0).array().square() + 0.5).sqrt();
    const Eigen::ArrayXd half = (radius / step).floor();
    if ((2 * half + 1).prod() > most_cells) return nullptr;
    const auto cells = static_cast<Index>((2 * half + 1).prod());
    // Products of odd functions are even, so half of the points serve.
    const bool even = gaussian->centred() && !model.shape().bias && !model.shape().output_bias;
    Vector<double> white(cholesky.rank);
    for (Index cell = 0; cell < (even ? cells / 2 + 1 : cells); ++cell) {
      for (Index axis = 0, rest = cell; axis < white.size(); ++axis) {
        const auto across = static_cast<Index>(2 * half[axis] + 1);
        white[axis] = step[axis] * (static_cast<double>(rest % across) - half[axis]);
        rest /= across;
      }
      if (white.norm() > radius) continue;
      const double density = std::exp(-white.squaredNorm() / 2) * (step / std::sqrt(2 * pi<double>())).prod();
      weights.push_back(share * density * (even ? 2 : 1));
      for (Index a = 0; a < n; ++a)
        coordinates.push_back(root.row(a).dot(white) + (gaussian->centred() ? 0 : gaussian->mean[a]));
    }
  }
  const auto count = static_cast<Index>(weights.size());
  return std::make_shared<const Points>(Eigen::Map<Matrix<double>>(coordinates.data(), count, n),
                                        Eigen::Map<Vector<double>>(weights.data(), count));
}

class PointDesign final : public Design {
 public:
  PointDesign(const BayesModel& model, std::shared_ptr<const Points> points)
      : activation_(model.centre.activation),
        points_(std::move(points)),
        units_(Matrix<double>::Constant(model.shape().units, model.width(), std::nan(""))),
        values_(Matrix<double>::Zero(model.basis_size() + model.shape().outputs, points_->size())) {
    if (model.shape().output_bias) values_.row(units_.rows()) = points_->root_weights;
    const Matrix<double> y =
        model.task->teacher ? evaluate(*model.task->teacher,
                                       Matrix<double>(points_->x.topRows(model.shape().inputs).transpose()))
                            : model.task->targets;
    values_.bottomLeftCorner(y.cols(), y.rows()) =
        y.transpose() * points_->root_weights.head(y.rows()).asDiagonal();
  }

  void reduce(const Hidden& b, Matrix<double>& system) override {
    for (Index i = 0; i < units_.rows(); ++i) {
      bool changed = false;  // most moves change one unit
      for (Index a = 0; a < units_.cols(); ++a) {
        const double weight = b[i * units_.cols() + a].high;
        changed |= std::exchange(units_(i, a), weight) != weight;
      }
      if (!changed) continue;
      points_->respond_to(activation_, &units_(i, 0), units_.cols(),
                          [&](Index t, DoublePack value, DoublePack) { store(&values_(i, t), value); });
    }
    work_ = values_;
    triangulate(work_, work_.cols(), system);
  }

  double reach() const override { return 1e25; }
  double nanoseconds() const override {
    return 100 +
           static_cast<double>(points_->size()) * (10 + 0.2 * static_cast<double>(square(values_.rows())));
  }

 private:
  ActivationFunction activation_;
  std::shared_ptr<const Points> points_;
  Matrix<double> units_, values_, work_;
};

/// √det F is the volume that the derivatives of f span.
class PointVolume final : public Volume {
 public:
  PointVolume(const BayesModel& model, std::shared_ptr<const Points> points)
      : points_(std::move(points)),
        derivatives_(model.shape().parameters(), model.shape().outputs * points_->size()) {}

  LogVolume at(const Weights<double>& student) override {
    const Layout& layout = student.layout;
    const Index k = student.shape().units, size = points_->size(), count = derivatives_.rows();
    derivatives_.setZero();
    for (Index i = 0; i < k; ++i) {
      points_->respond_to(student.activation, student.first().row(i).data(), layout.width(),
                          [&](Index t, DoublePack value, DoublePack slope) {
                            for (Index p = 0; p < student.shape().outputs; ++p) {
                              store(&derivatives_(layout.second_position(p, i), p * size + t), value);
                              for (Index a = 0; a < layout.width(); ++a)
                                store(&derivatives_(layout.first_position(i, a), p * size + t),
                                      student.second()(p, i) * slope * load(&points_->x(a, t)));
                            }
                          });
    }
    for (Index p = 0; student.shape().output_bias && p < student.shape().outputs; ++p)
      derivatives_.row(layout.second_position(p, k)).segment(p * size, size) = points_->root_weights;
    triangulate(derivatives_, derivatives_.cols(), triangle_);
    const double amplification =
        squared_inverse_norm(triangle_, count, column_, [&](Index j) { return triangle_.row(j).norm(); });
    return {log_diagonal(triangle_, count), epsilon<double>() * std::sqrt(amplification)};
  }

  double nanoseconds() const override {
    const auto count = static_cast<double>(derivatives_.rows());
    return count * (40 + count * count / 2 + static_cast<double>(derivatives_.cols()) * (3 + 0.2 * count));
  }

 private:
  std::shared_ptr<const Points> points_;
  Matrix<double> derivatives_, triangle_;
  Vector<double> column_;
};

}  // namespace fisherform::detail
