// √det F is the volume that the derivatives of f span at points.
#pragma once

#include "../moments/chain_rule.hpp"
#include "design.hpp"
#include "points.hpp"
#include "triangle.hpp"

namespace fisherform::detail {

class PointVolume final : public Volume {
 public:
  PointVolume(const BayesModel& model, std::shared_ptr<const Points> points)
      : points_(std::move(points)),
        derivatives_(model.shape().parameters(), model.shape().outputs * points_->size()),
        values_(model.basis_size(), points_->size()),
        slopes_(values_.rows(), values_.cols()),
        route_(derivatives_.rows()) {
    if (model.shape().output_bias) values_.row(model.shape().units) = points_->root_weights;
  }

  LogVolume at(const Weights<double>& student) override {
    const Layout& layout = student.layout;
    const Index k = student.shape().units, size = points_->size(), count = derivatives_.rows();
    for (Index i = 0; i < k; ++i)
      points_->respond_to(student.traits(), student.first().row(i).data(), layout.width(), &values_(i, 0),
                          &slopes_(i, 0));
    for (Index p = 0; p < student.shape().outputs; ++p) {
      fill_route(layout, p, student.second().row(p).data(), route_.data());
      for (Index t = 0; t < size; t += double_lanes) {
        for_each_feature(
            layout, [&](Index a) { return load(&points_->x(a, t)); },
            [&](Index i) { return load<double>(&values_(i, t)); },
            [&](Index i) { return load<double>(&slopes_(i, t)); },
            [&](Index u, DoublePack feature) { store(&derivatives_(u, p * size + t), route_[u] * feature); });
      }
    }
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
  Matrix<double> derivatives_, values_, slopes_, triangle_;
  Vector<double> route_, column_;
};

}  // namespace fisherform::detail
