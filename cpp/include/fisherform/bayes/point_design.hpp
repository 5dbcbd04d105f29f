// The loss from the values of the units and the targets at points.
#pragma once

#include "../moments/evaluate.hpp"
#include "design.hpp"
#include "points.hpp"
#include "triangle.hpp"

namespace fisherform::detail {

class PointDesign final : public Design {
 public:
  PointDesign(const BayesModel& model, std::shared_ptr<const Points> points)
      : activation_(model.centre.activation),
        points_(std::move(points)),
        units_(Matrix<double>::Constant(model.shape().units, model.width(), std::nan(""))),
        values_(Matrix<double>::Zero(model.basis_size() + model.shape().outputs, points_->size())),
        work_(values_) {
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
      points_->respond_to(traits_of(activation_), &units_(i, 0), units_.cols(), &values_(i, 0), work_.data());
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

}  // namespace fisherform::detail
