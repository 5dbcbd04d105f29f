// What the rules share: the current weights, and the task as a learner may see it. That is the exact loss,
// or else the batch of the current step and nothing more. Vectors are augmented.
#pragma once

#include "examples.hpp"
#include "objective.hpp"
#include "trainer.hpp"

namespace fisherform::detail {

inline bool in_range(const Vector<double>& weights) {
  bool fine = true;
  for (const double weight : weights) fine &= std::abs(weight) <= divergence_limit;
  return fine;
}

class Learner {
 public:
  std::shared_ptr<const TaskData> task;
  Weights<double> weights;
  Layout free;
  Vector<double> movable;  // 1 where a weight is free, and 0 elsewhere
  Examples examples;
  LearningRate schedule;
  Index batch_size;  // 0 for the exact gradient
  double weight_decay;
  Matrix<double> saved_state;  // until the optimizer is made
  Index step = 0;
  Vector<double> gradient;  // see begin_step

  explicit Learner(const LearnerSettings& settings);

  double rate() const { return schedule.at(step); }
  bool exact() const { return batch_size == 0; }
  bool calls_custom_function() const { return weights.traits().evaluate || task->custom_teacher(); }
  Vector<double> theta(const Vector<double>& augmented) const;
  Vector<double> free_part(const Vector<double>& augmented) const;
  Network network() const { return {weights.shape(), theta(weights.augmented), weights.activation}; }

  /// Draws the step's batch, if there are batches. Returns seen_loss at the current weights, and sets
  /// `gradient` to its gradient.
  Loss begin_step(Random& random);
  /// The loss that this step sees, with the penalty of weight decay. Its gradient is zero where frozen.
  Loss seen_loss(const Weights<double>& at, Vector<double>* its_gradient);
  /// The penalty's part of a loss at `at`.
  double penalty(const Weights<double>& at) const;
  /// Adds the penalty's gradient, and clears what is frozen.
  void finish_gradient(const Weights<double>& at, Vector<double>& of_loss) const;
  /// Of the exact loss with its penalty, over the free parameters.
  Matrix<double> hessian();

  // For records and stopping rules. No rule with batches may call these.
  double exact_loss();
  double exact_gradient_norm();
  bool knows_loss() const { return loss_.has_value(); }

  void move_to(Vector<double>& next) {
    weights.augmented.swap(next);
    loss_.reset();
  }

 private:
  Loss batch_loss(const Weights<double>& at, Vector<double>* its_gradient);

  Objective objective_;
  std::optional<Loss> loss_;  // exact, without the penalty
  // A batch that fits in one piece is kept. A larger one is drawn again, piece by piece, for each use.
  Index piece_rows_;
  Batch piece_;
  Random batch_stream_{0, 0};
};

}  // namespace fisherform::detail
