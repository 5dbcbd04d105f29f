#pragma once

#include "learner.hpp"
#include "sample_loss.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE Learner::Learner(const LearnerSettings& settings)
    : task(TaskAccess::data(settings.task)),
      weights(weights_of(settings.start)),
      free(settings.start.shape(), settings.free),
      examples(task),
      schedule(settings.learning_rate),
      batch_size(settings.batch_size),
      weight_decay(settings.weight_decay),
      saved_state(settings.optimizer_state),
      objective_(task, weights),
      piece_rows_(std::max<Index>(1, (Index{1} << 21) / (task->inputs.size() + task->outputs()))) {
  free.scatter(Vector<double>::Ones(free.size()), movable);
}

FISHERFORM_DEFINE Vector<double> Learner::theta(const Vector<double>& augmented) const {
  Vector<double> result(weights.layout.size());
  weights.layout.gather(augmented, result);
  return result;
}

FISHERFORM_DEFINE Vector<double> Learner::free_part(const Vector<double>& augmented) const {
  Vector<double> result(free.size());
  free.gather(augmented, result);
  return result;
}

FISHERFORM_DEFINE Loss Learner::begin_step(Random& random) {
  if (exact()) {
    exact_loss();
    const double extra = penalty(weights);
    return {loss_->value + extra, loss_->noise + 4 * epsilon<double>() * extra};
  }
  batch_stream_ = random;
  if (batch_size <= piece_rows_) examples.draw(random, batch_size, piece_);
  return seen_loss(weights, &gradient);
}

FISHERFORM_DEFINE Loss Learner::seen_loss(const Weights<double>& at, Vector<double>* its_gradient) {
  const Loss loss = exact() ? objective_.loss(at, its_gradient) : batch_loss(at, its_gradient);
  if (its_gradient != nullptr) finish_gradient(at, *its_gradient);
  const double extra = penalty(at);
  return {loss.value + extra, loss.noise + 4 * epsilon<double>() * extra};
}

FISHERFORM_DEFINE double Learner::penalty(const Weights<double>& at) const {
  return weight_decay > 0 ? weight_decay * movable.cwiseProduct(at.augmented).squaredNorm() / 2 : 0;
}

FISHERFORM_DEFINE void Learner::finish_gradient(const Weights<double>& at, Vector<double>& of_loss) const {
  of_loss = movable.cwiseProduct(of_loss + weight_decay * at.augmented);
}

FISHERFORM_DEFINE Matrix<double> Learner::hessian() {
  const Matrix<double> whole = objective_.hessian(weights);
  Matrix<double> result(free.size(), free.size());
  for (Index u = 0; u < free.size(); ++u) {
    for (Index v = 0; v < free.size(); ++v) result(u, v) = whole(free.position(u), free.position(v));
    result(u, u) += weight_decay;
  }
  return result;
}

/// Without batches it sets `gradient` too, which costs little more and is needed next.
FISHERFORM_DEFINE double Learner::exact_loss() {
  if (!loss_) {
    loss_ = objective_.loss(weights, exact() ? &gradient : nullptr);
    if (exact()) finish_gradient(weights, gradient);
  }
  return loss_->value;
}

FISHERFORM_DEFINE double Learner::exact_gradient_norm() {
  if (exact()) {
    exact_loss();
    return gradient.norm();
  }
  Vector<double> whole;
  loss_ = objective_.loss(weights, &whole);
  finish_gradient(weights, whole);
  return whole.norm();
}

FISHERFORM_DEFINE Loss Learner::batch_loss(const Weights<double>& at, Vector<double>* its_gradient) {
  if (batch_size <= piece_rows_) return sample_loss(at, piece_.X, piece_.y, its_gradient);
  Random random = batch_stream_;
  Loss mean;
  Vector<double> part;
  if (its_gradient != nullptr) its_gradient->setZero(at.augmented.size());
  for (Index done = 0; done < batch_size; done += piece_rows_) {
    examples.draw(random, std::min(piece_rows_, batch_size - done), piece_);
    const double share = static_cast<double>(piece_.X.rows()) / static_cast<double>(batch_size);
    const Loss loss = sample_loss(at, piece_.X, piece_.y, its_gradient != nullptr ? &part : nullptr);
    mean = {mean.value + share * loss.value, mean.noise + share * loss.noise};
    if (its_gradient != nullptr) *its_gradient += share * part;
  }
  return mean;
}

}  // namespace fisherform::detail
