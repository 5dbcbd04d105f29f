// A task's loss for students of one shape and activation, with work arrays that are reused.
#pragma once

#include "loss.hpp"
#include "task.hpp"

namespace fisherform::detail {

class PopulationLoss;

/// A result that overflows is an invalid_argument.
class Objective {
 public:
  Objective(std::shared_ptr<const TaskData> task, const Weights<double>& student);
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  ~Objective();

  /// Also sets the augmented `gradient`, unless it is null.
  Loss loss(const Weights<double>& student, Vector<double>* gradient = nullptr);
  /// In the order of theta.
  Vector<double> gradient(const Weights<double>& student);
  /// In the order of theta, and exactly symmetric.
  Matrix<double> hessian(const Weights<double>& student);

 private:
  void evaluate(const Weights<double>& student, Loss* loss, Vector<double>* gradient);
  const Weights<double>& less_offset(const Weights<double>& weights);

  std::shared_ptr<const TaskData> task_;
  std::vector<PopulationLoss> components_;
  Vector<double> offset_;  // the teacher's output biases, if the student has them too
  std::optional<Weights<double>> shifted_;
};

}  // namespace fisherform::detail
