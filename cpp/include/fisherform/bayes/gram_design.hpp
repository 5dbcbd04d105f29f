// Any number of inputs: the closed-form moments. A Gram matrix keeps only half of the digits that its
// functions had, so the reach is shorter than with points.
#pragma once

#include "../moments/tiles.hpp"
#include "../operator/operator.hpp"
#include "design.hpp"
#include "triangle.hpp"

namespace fisherform::detail {

/// The time of one row of pair moments.
inline double row_nanoseconds(const Weights<double>& weights, const Inputs& inputs) {
  const auto nodes = static_cast<double>(std::max<std::size_t>(weights.traits().nodes.size(), 1));
  double sum = 0;
  for (const auto& [share, gaussian] : components_of(inputs)) {
    const bool centred = gaussian->centred() && !weights.shape().bias && !weights.shape().output_bias;
    sum += 200 + 2 * (centred ? 3 : 60) * square(nodes) *
                     static_cast<double>(whole_packs<double>(weights.layout.units()));
  }
  return sum;
}

class GramDesign final : public Design {
 public:
  explicit GramDesign(const BayesModel& model) : GramDesign(model, model.live_teacher_units()) {}

  void reduce(const Hidden& b, Matrix<double>& system) override {
    const Layout& layout = joined_.layout;
    for (std::size_t at = 0; at < b.size(); ++at) joined_.augmented[static_cast<Index>(at)] = b[at].high;
    const Index count = layout.units();
    gram_.setZero(count, count);
    for (auto& pairs : fisher_.components()) {
      pairs.update(joined_);
      pairs.for_each_pair(
          [&](Index i, Index j, const Moments<double>& m) { gram_(i, j) += pairs.share() * m[M00]; });
    }
    system.setZero(mixing_.rows(), whole_packs<double>(count + 1));
    system.leftCols(count) = mixing_.lazyProduct(PivotedCholesky<double>(gram_, epsilon<double>()).factor);
  }

  double reach() const override { return 1e13; }
  double nanoseconds() const override { return nanoseconds_; }

 private:
  /// One network holds the student's units, the teacher's, and the constant.
  GramDesign(const BayesModel& model, const std::vector<Index>& live)
      : joined_(join(model, live)), fisher_(joined_, model.task->inputs) {
    const Index k = model.shape().units, count = joined_.layout.units(), outputs = model.shape().outputs;
    const auto teacher = model.task->teacher->second();
    mixing_.setZero(model.basis_size() + outputs, count);
    mixing_.topLeftCorner(k, k).setIdentity();
    mixing_.block(model.basis_size(), k, outputs, static_cast<Index>(live.size())) =
        teacher(Eigen::all, live);
    if (model.shape().output_bias) mixing_.col(count - 1).tail(outputs + 1) << 1, teacher.rightCols(1);
    nanoseconds_ = static_cast<double>(count) * row_nanoseconds(joined_, model.task->inputs);
  }

  static Weights<double> join(const BayesModel& model, const std::vector<Index>& live) {
    Shape shape = model.shape();
    shape.units += static_cast<Index>(live.size());
    Weights<double> joined(shape, model.centre.activation, Vector<double>::Zero(shape.parameters()));
    joined.layout.first(joined.augmented).middleRows(model.shape().units, shape.units - model.shape().units) =
        model.task->teacher->first()(live, Eigen::all);
    return joined;
  }

  Weights<double> joined_;
  FisherOperator<double> fisher_;
  Matrix<double> mixing_, gram_;  // mixing_ gives the system's rows from the joined units
  double nanoseconds_ = 0;
};

class GramVolume final : public Volume {
 public:
  explicit GramVolume(const BayesModel& model)
      : fisher_(model.centre, model.fisher_inputs),
        theta_(fisher_.size()),
        nanoseconds_(static_cast<double>(model.basis_size()) *
                         row_nanoseconds(model.centre, model.fisher_inputs) +
                     0.5 * std::pow(fisher_.size(), 3)) {}

  LogVolume at(const Weights<double>& student) override {
    student.layout.gather(student.augmented, theta_);
    fisher_.update(theta_);
    Matrix<double> factor = fisher_.dense();
    const Vector<double> lengths = factor.diagonal().cwiseSqrt();
    if (!factor_cholesky<double>(factor)) return {0, std::numeric_limits<double>::infinity()};
    const double amplification =
        squared_inverse_norm(factor, factor.rows(), column_, [&](Index j) { return lengths[j]; });
    return {log_diagonal(factor, factor.rows()),
            epsilon<double>() * fisher_.rounding_growth() * amplification};
  }

  double nanoseconds() const override { return nanoseconds_; }

 private:
  FisherOperator<double> fisher_;
  Vector<double> theta_, column_;
  double nanoseconds_;
};

}  // namespace fisherform::detail
