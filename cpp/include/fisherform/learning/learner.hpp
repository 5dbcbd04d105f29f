// What the rules share: the current weights, and the task seen exactly or through examples.
#pragma once

#include "examples.hpp"
#include "objective.hpp"
#include "sample_loss.hpp"
#include "trainer.hpp"

namespace fisherform::detail {

inline bool in_range(const Vector<double>& weights) {
  bool fine = true;
  for (const double weight : weights) fine &= std::abs(weight) <= divergence_limit;
  return fine;
}

struct Learner {
  std::shared_ptr<const TaskData> task;
  Weights<double> weights;
  Layout free;
  Objective objective;
  Examples examples;
  double learning_rate;
  Index batch_size;  // 0 for the exact gradient
  Vector<double> gradient;

  explicit Learner(const LearnerSettings& settings)
      : task(TaskAccess::data(settings.task)),
        weights(weights_of(settings.start)),
        free(settings.start.shape(), settings.free),
        objective(task, weights),
        examples(task),
        learning_rate(settings.learning_rate),
        batch_size(settings.batch_size) {}

  Vector<double> theta(const Vector<double>& augmented) const {
    Vector<double> result(weights.layout.size());
    weights.layout.gather(augmented, result);
    return result;
  }
  Network network() const { return {weights.shape(), theta(weights.augmented), weights.activation}; }

  bool calls_custom_function() const { return weights.traits().evaluate || task->custom_teacher(); }

  /// The exact loss at `weights`. Without batches it sets `gradient` too.
  Loss loss() {
    if (!loss_) loss_ = objective.loss(weights, batch_size == 0 ? &gradient : nullptr);
    return *loss_;
  }
  bool knows_loss() const { return loss_.has_value(); }

  void compute_gradient(Random& random) {
    if (batch_size == 0) {
      loss();
    } else {
      const Batch batch = examples.draw(random, batch_size);
      sample_loss(weights, batch.X, batch.y, &gradient);
    }
  }

  void move_to(Vector<double>& next) {
    weights.augmented.swap(next);
    loss_.reset();
  }

 private:
  std::optional<Loss> loss_;
};

}  // namespace fisherform::detail
