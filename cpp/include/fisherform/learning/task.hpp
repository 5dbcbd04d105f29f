// What a network is trained on: a teacher under an input distribution, or a data set.
#pragma once

#include <optional>

#include "../model/inputs.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

struct TaskData {
  Inputs inputs;
  std::optional<Weights<double>> teacher;
  Matrix<double> targets;  // of a data set
  double noise_variance;

  Index outputs() const { return teacher ? teacher->shape().outputs : targets.cols(); }
  bool custom_teacher() const { return teacher && teacher->traits().evaluate; }
  void require_student(const Shape& shape) const;
};

struct TaskAccess;

}  // namespace detail

/// Immutable, and safe to share between threads. Derivatives are in the order of theta.
class Task {
 public:
  double loss(const Network& network) const;
  Vector<double> gradient(const Network& network) const;
  Matrix<double> hessian(const Network& network) const;
  /// An entry, or a row, for each row of `thetas`. `network` gives the shape and the activation.
  Vector<double> losses(const Network& network, const MatrixView& thetas) const;
  Matrix<double> gradients(const Network& network, const MatrixView& thetas) const;
  const Inputs& inputs() const { return data_->inputs; }

 protected:
  explicit Task(detail::TaskData data);

 private:
  friend struct detail::TaskAccess;
  std::shared_ptr<const detail::TaskData> data_;
};

/// y = teacher(x) + noise. The loss is the excess ½E‖f − f₀‖², which the noise does not enter.
class TeacherStudent : public Task {
 public:
  TeacherStudent(const Network& teacher, const Inputs& inputs, double noise_variance = 0);
};

/// One sample to a row of X and of y. The loss is the mean of ½‖y − f(x)‖².
class Dataset : public Task {
 public:
  Dataset(const MatrixView& X, const MatrixView& y);
};

namespace detail {
struct TaskAccess {
  static const std::shared_ptr<const TaskData>& data(const Task& task) { return task.data_; }
};
}  // namespace detail

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
