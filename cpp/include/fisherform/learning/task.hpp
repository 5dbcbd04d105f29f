// What a network is trained on: a teacher under an input distribution, or a data set.
#pragma once

#include "../operator/operator.hpp"
#include "sample_loss.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

struct TaskData {
  Inputs inputs;
  std::optional<Weights<double>> teacher;
  Matrix<double> targets;  // of a data set
  double noise_variance;

  Index outputs() const { return teacher ? teacher->shape().outputs : targets.cols(); }

  void require_student(const Shape& shape) const {
    require_inputs(shape, inputs);
    if (shape.outputs != outputs()) {
      reject("shapes do not match: the network has ", shape.outputs, " outputs, but ",
             teacher ? "the teacher" : "y", " has ", outputs());
    }
  }
};

/// A task's loss for students of one shape, with work arrays that are reused.
class Objective {
 public:
  Objective(std::shared_ptr<const TaskData> task, const Weights<double>& student) : task_(std::move(task)) {
    task_->require_student(student.shape());
    if (!task_->teacher) return;
    for (const Component& component : components_of(task_->inputs))
      components_.emplace_back(student, *task_->teacher, component);
  }

  /// Also sets the augmented `gradient`, unless it is null.
  Loss loss(const Weights<double>& student, Vector<double>* gradient = nullptr) {
    Loss loss;
    evaluate(student, &loss, gradient);
    return {std::max(loss.value, 0.0), loss.noise};
  }

  /// In the order of theta.
  Vector<double> gradient(const Weights<double>& student) {
    Vector<double> augmented, gradient(student.layout.size());
    evaluate(student, nullptr, &augmented);
    student.layout.gather(augmented, gradient);
    return gradient;
  }

  /// In the order of theta, and exactly symmetric.
  Matrix<double> hessian(const Weights<double>& student) {
    const Layout& layout = student.layout;
    const Index width = layout.width(), height = width + layout.shape().outputs;
    require_memory("the Hessian", layout.size(), layout.size(), sizeof(double),
                   "use the gradient and Fisher products instead");
    Matrix<double> hessian = FisherOperator<double>(student, task_->inputs).dense();
    Curvature curvature = task_->teacher
                              ? Curvature::Zero(layout.units() * height, width)
                              : sample_curvature(student, *samples_of(task_->inputs), task_->targets);
    for (PopulationLoss& component : components_) {
      component.update(student);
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
    return hessian;
  }

 private:
  void evaluate(const Weights<double>& student, Loss* loss, Vector<double>* gradient) {
    if (!task_->teacher) {
      const Loss value = sample_loss(student, *samples_of(task_->inputs), task_->targets, gradient);
      if (loss != nullptr) *loss = value;
      return;
    }
    if (gradient != nullptr) gradient->setZero(student.augmented.size());
    for (PopulationLoss& component : components_) {
      component.update(student);
      component.add(student.layout, loss, gradient);
    }
  }

  std::shared_ptr<const TaskData> task_;
  std::vector<PopulationLoss> components_;
};

struct TaskAccess;

}  // namespace detail

/// Immutable, and safe to share between threads. Derivatives are in the order of theta.
class Task {
 public:
  double loss(const Network& network) const {
    const auto student = detail::weights_of(network);
    return detail::Objective(data_, student).loss(student).value;
  }
  Vector<double> gradient(const Network& network) const {
    const auto student = detail::weights_of(network);
    return detail::Objective(data_, student).gradient(student);
  }
  Matrix<double> hessian(const Network& network) const {
    const auto student = detail::weights_of(network);
    return detail::Objective(data_, student).hessian(student);
  }
  const Inputs& inputs() const { return data_->inputs; }

 protected:
  explicit Task(detail::TaskData data) : data_(std::make_shared<const detail::TaskData>(std::move(data))) {}

 private:
  friend struct detail::TaskAccess;
  std::shared_ptr<const detail::TaskData> data_;
};

/// y = teacher(x) + noise. The loss is the excess ½E‖f − f₀‖², which the noise does not enter.
class TeacherStudent : public Task {
 public:
  TeacherStudent(const Network& teacher, const Inputs& inputs, double noise_variance = 0)
      : Task({inputs, detail::weights_of(teacher), {}, noise_variance}) {
    detail::require_non_negative("noise_variance", noise_variance);
    detail::require_inputs(teacher.shape(), inputs);
    if (detail::samples_of(inputs) != nullptr)
      detail::reject("a teacher needs Gaussian inputs; for samples use Dataset");
  }
};

/// One sample to a row of X and of y. The loss is the mean of ½‖y − f(x)‖².
class Dataset : public Task {
 public:
  Dataset(const MatrixView& X, const MatrixView& y) : Task({Inputs::samples(X), std::nullopt, y, 0}) {
    if (y.rows() != X.rows())
      detail::reject("X and y do not match: X has ", X.rows(), " rows (samples), but y has ", y.rows());
    if (y.cols() == 0) detail::reject("y has no columns: it needs one for each output");
    detail::require_finite("y", y, detail::largest_weight);
  }
};

namespace detail {
struct TaskAccess {
  static const std::shared_ptr<const TaskData>& data(const Task& task) { return task.data_; }
};
}  // namespace detail

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
