// θ ← θ − η·(F + damping·I)⁻¹·g, eq. 59 of the paper when the damping is zero.
// A fixed damping prevents the jumps by which it leaves a singularity, and none fails from a singular
// start. So without a given damping it tries both none and 0.01 × loss, and takes the lower loss.
#pragma once

#include "../../fisher/access.hpp"
#include "../optimizer.hpp"

namespace fisherform::detail {

class NaturalGradient final : public Optimizer {
 public:
  NaturalGradient(const Learner& learner, const Inputs& inputs, std::optional<double> damping,
                  bool line_search, const ExtendedPrecision& extended)
      : fisher_(learner.network(), inputs, learner.free.free()),
        trial_(learner.weights),
        damping_(damping),
        line_search_(line_search) {
    fisher_.use(extended);
  }

  bool step(Learner& learner, Random& random, Vector<double>& next) override {
    fisher_.update(learner.theta(learner.weights.augmented));
    learner.compute_gradient(random);
    Vector<double> g(fisher_.size());
    learner.free.gather(learner.gradient, g);
    if (damping_ && !line_search_) {
      if (!find_direction(learner, g, *damping_)) return false;
      next = learner.weights.augmented - learner.learning_rate * direction_;
      return true;
    }
    // A step that fits its own batch may be far worse for the task, so it is judged on the task's
    // loss: exactly, or on fresh rows if it is a minibatch step on a large data set.
    constexpr Index judging_rows = 4096;
    judge_.reset();
    if (learner.batch_size > 0 && learner.task->targets.rows() > judging_rows)
      judge_ = learner.examples.draw(random, judging_rows);
    const Loss before = judge_ ? judge(learner, learner.weights) : learner.loss();
    next = learner.weights.augmented;
    double best = std::numeric_limits<double>::infinity();
    bool solved = false;
    for (const double damping :
         damping_ ? std::vector{*damping_} : std::vector{0.0, 0.01 * (before.value + before.noise)}) {
      if (!find_direction(learner, g, damping)) continue;
      solved = true;
      if (const double after = search(learner, before); after < best - before.noise) {
        best = after;
        next = trial_.augmented;
      }
    }
    return solved;
  }

 private:
  bool find_direction(const Learner& learner, const Vector<double>& g, double damping) {
    const auto found = FisherAccess::direction(fisher_, g, damping, !damping_);
    if (found) learner.free.scatter(*found, direction_);
    return found.has_value();
  }

  Loss judge(Learner& learner, const Weights<double>& weights) const {
    return judge_ ? sample_loss(weights, judge_->X, judge_->y, nullptr) : learner.objective.loss(weights);
  }

  double judge_trial(Learner& learner) const {
    try {
      return judge(learner, trial_).value;
    } catch (const std::invalid_argument&) {  // the activation overflows there
      return std::numeric_limits<double>::infinity();
    }
  }

  /// Halves the step until the loss falls by 1e-4 of the linear prediction, give or take its rounding.
  /// Leaves the point in trial_ and returns its loss, which is infinite if there is none.
  double search(Learner& learner, const Loss& before) {
    const bool exact = learner.batch_size == 0;
    const double slope = exact ? std::max(0.0, learner.gradient.dot(direction_)) : 0;
    const int attempts = !line_search_ ? 1 : exact ? 60 : 8;  // a noisy direction may not descend at all
    for (int attempt = 0; attempt < attempts; ++attempt) {
      const double length = std::ldexp(learner.learning_rate, -attempt);
      trial_.augmented = learner.weights.augmented - length * direction_;
      if (!in_range(trial_.augmented)) continue;
      const double after = judge_trial(learner);
      if (!line_search_ || after <= before.value - 1e-4 * length * slope + before.noise) return after;
    }
    return std::numeric_limits<double>::infinity();
  }

  Fisher fisher_;
  Weights<double> trial_;
  std::optional<double> damping_;
  bool line_search_;
  Vector<double> direction_;
  std::optional<Batch> judge_;
};

FISHERFORM_DEFINE Rule natural_gradient(const Inputs& inputs, std::optional<double> damping, bool line_search,
                                        const ExtendedPrecision& extended) {
  return [=, &extended](const Learner& learner) {
    return std::make_unique<NaturalGradient>(learner, inputs, damping, line_search, extended);
  };
}

}  // namespace fisherform::detail
