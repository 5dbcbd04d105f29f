// The one place that chooses how a model's loss and det I are computed.
#pragma once

#include "gram_design.hpp"
#include "point_design.hpp"
#include "point_volume.hpp"
#include "quadrature.hpp"
#include "series_design.hpp"

namespace fisherform::detail {

/// Makes each thread's Design and Volume, which share their points. The model must outlive it.
class Designs {
 public:
  explicit Designs(const BayesModel& model) : model_(model) {
    if (const Matrix<double>* X = samples_of(model_.task->inputs)) {
      points_ = std::make_shared<const Points>(
          *X, Vector<double>::Constant(X->rows(), 1 / static_cast<double>(X->rows())));
    } else {
      points_ = quadrature(model_, model_.task->inputs);
    }
    if (model_.prior.jeffreys) fisher_points_ = quadrature(model_, model_.fisher_inputs);
  }

  std::unique_ptr<Design> design() const {
    if (SeriesDesign::suits(model_, points_.get()))
      return std::make_unique<SeriesDesign>(model_, points_.get());
    if (points_) return std::make_unique<PointDesign>(model_, points_);
    return std::make_unique<GramDesign>(model_);
  }

  /// Null unless the prior is Jeffreys'.
  std::unique_ptr<Volume> volume() const {
    if (!model_.prior.jeffreys) return nullptr;
    if (fisher_points_) return std::make_unique<PointVolume>(model_, fisher_points_);
    return std::make_unique<GramVolume>(model_);
  }

 private:
  const BayesModel& model_;
  std::shared_ptr<const Points> points_, fisher_points_;
};

}  // namespace fisherform::detail
