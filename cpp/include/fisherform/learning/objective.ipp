#pragma once

#include "../operator/operator.hpp"
#include "objective.hpp"
#include "population.hpp"
#include "sample_loss.hpp"

namespace fisherform::detail {

inline void require_no_overflow(const char* name, double result) {
  if (!std::isfinite(result)) reject("the ", name, " overflows: rescale the weights or the inputs");
}

FISHERFORM_DEFINE Objective::Objective(std::shared_ptr<const TaskData> task, const Weights<double>& student)
    : task_(std::move(task)) {
  task_->require_student(student.shape());
  if (!task_->teacher) return;
  if (student.shape().output_bias && task_->teacher->shape().output_bias)
    offset_ = task_->teacher->second().rightCols(1);
  const Weights<double> teacher = less_offset(*task_->teacher);
  for (const Component& component : components_of(task_->inputs))
    components_.emplace_back(less_offset(student), teacher, component);
}

/// The loss is a difference of energies, so an offset that both networks share would cancel its digits.
FISHERFORM_DEFINE const Weights<double>& Objective::less_offset(const Weights<double>& weights) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): no caller passes a temporary
  if (offset_.size() == 0) return weights;
  shifted_ = weights;
  weights.layout.second(shifted_->augmented).rightCols(1) -= offset_;
  return *shifted_;
}

FISHERFORM_DEFINE Objective::~Objective() = default;

FISHERFORM_DEFINE Loss Objective::loss(const Weights<double>& student, Vector<double>* gradient) {
  Loss loss;
  evaluate(student, &loss, gradient);
  require_no_overflow("loss", loss.value);
  return {std::max(loss.value, 0.0), loss.noise};
}

FISHERFORM_DEFINE Vector<double> Objective::gradient(const Weights<double>& student) {
  Vector<double> augmented, gradient(student.layout.size());
  evaluate(student, nullptr, &augmented);
  student.layout.gather(augmented, gradient);
  require_no_overflow("gradient", gradient.sum());
  return gradient;
}

FISHERFORM_DEFINE Matrix<double> Objective::hessian(const Weights<double>& student) {
  const Layout& layout = student.layout;
  const Index width = layout.width(), height = width + layout.shape().outputs;
  require_memory("the Hessian", layout.size(), layout.size(), sizeof(double),
                 "use the gradient and Fisher products instead");
  Matrix<double> hessian = FisherOperator<double>(student, task_->inputs).dense();
  Curvature curvature = task_->teacher
                            ? Curvature::Zero(layout.units() * height, width)
                            : sample_curvature(student, *samples_of(task_->inputs), task_->targets);
  for (PopulationLoss& component : components_) {
    component.update(less_offset(student));
    component.add_curvature(curvature);
  }
  for (Index i = 0; i < layout.shape().units; ++i) {
    for (Index r = 0; r < height; ++r) {
      const Index u = r < width ? layout.first_position(i, r) : layout.second_position(r - width, i);
      for (Index a = 0; a < std::min(r + 1, width); ++a) {
        const Index v = layout.first_position(i, a);
        hessian(v, u) = hessian(u, v) += curvature(i * height + r, a);
      }
    }
  }
  require_no_overflow("Hessian", hessian.trace());
  return hessian;
}

FISHERFORM_DEFINE void Objective::evaluate(const Weights<double>& student, Loss* loss,
                                           Vector<double>* gradient) {
  if (!task_->teacher) {
    const Loss value = sample_loss(student, *samples_of(task_->inputs), task_->targets, gradient);
    if (loss != nullptr) *loss = value;
    return;
  }
  if (gradient != nullptr) gradient->setZero(student.augmented.size());
  for (PopulationLoss& component : components_) {
    component.update(less_offset(student));
    component.add(student.layout, loss, gradient);
  }
}

}  // namespace fisherform::detail
