// Chooses one step among the directions that a rule offers, by the loss that the learner sees.
//
// A step counts only if its gain can be told from rounding. Near a minimum the loss runs out of digits long
// before the gradient does, so there a short step counts if it shortens the gradient. When neither holds the
// weights stay, and do not wander along flat directions.
#pragma once

#include "learner.hpp"

namespace fisherform::detail {

/// Steps go against their direction, as against a gradient.
class LineSearch {
 public:
  /// `before` is the result of begin_step.
  LineSearch(Learner& learner, const Loss& before)
      : learner_(learner), before_(before), trial_(learner.weights), best_(learner.weights.augmented) {}

  /// The best point so far, which at first is the current one.
  const Vector<double>& best() const { return best_; }
  bool found() const { return std::isfinite(best_loss_); }
  /// Whether the loss is too small for any step to lower it visibly.
  bool at_zero() const { return before_.value <= 4 * before_.noise; }

  /// Tries `length`, and then halves it, at most `attempts` times in all, until the loss falls. A length
  /// beyond `trusted` must lower it by `jump_gain` as well.
  void offer(const Vector<double>& direction, double length, int attempts,
             double trusted = std::numeric_limits<double>::infinity(), double jump_gain = 0) {
    if (at_zero()) return;
    const double slope = learner_.gradient.dot(direction), visible = 4 * before_.noise;
    // Fitting a batch more than fully would only add noise, so its step must realise more of its promise.
    const double share = learner_.exact() ? 1e-4 : 0.4;
    if (!(slope > visible)) return;
    if (length * slope < visible) {  // a low rate hides the gain, but a longer step shows whether it is real
      const double probe = visible / slope;
      if (loss_at(direction, probe) < before_.value - before_.noise && move(direction, length))
        keep_if_best(before_.value - length * slope);
      return;
    }
    for (int attempt = 0; attempt < attempts && length * slope >= visible; ++attempt, length /= 2) {
      const double after = loss_at(direction, length);
      const double needed =
          std::max({share * length * slope, before_.noise, length > trusted ? jump_gain : 0});
      if (after < before_.value - needed) return keep_if_best(after);
    }
  }

  /// Later offers must gain this many times as much as the best so far.
  void raise_bar(double factor) {
    if (found()) best_loss_ = before_.value - factor * (before_.value - best_loss_);
  }

  /// For when no offer was taken. `units` are the natural sizes of the weights.
  void polish(const Vector<double>& direction, double length, const Vector<double>& units) {
    constexpr double longest = 1e-5;
    length = std::min(length, 1.0);
    const auto room = longest * units.array().max(learner_.weights.augmented.array().abs());
    if (!learner_.exact() || !(direction.array().abs() <= room).all()) return;
    Vector<double> gradient;
    const double after = loss_at(direction, length, &gradient);
    if (after <= before_.value + 2 * before_.noise &&
        gradient.cwiseProduct(units).norm() < (1 - length / 4) * learner_.gradient.cwiseProduct(units).norm())
      keep_if_best(after);
  }

  /// For a direction that needs no slope, such as one of negative curvature.
  void offer_point(const Vector<double>& direction, double length) {
    const double after = loss_at(direction, length);
    if (after < before_.value - 4 * before_.noise) keep_if_best(after);
  }

 private:
  bool move(const Vector<double>& direction, double length) {
    trial_.augmented = learner_.weights.augmented - length * direction;
    return in_range(trial_.augmented);
  }

  double loss_at(const Vector<double>& direction, double length, Vector<double>* gradient = nullptr) {
    try {
      if (move(direction, length)) return learner_.seen_loss(trial_, gradient).value;
    } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): the activation overflows there
    }
    return std::numeric_limits<double>::infinity();
  }

  void keep_if_best(double loss) {
    if (!(loss < best_loss_ - before_.noise)) return;
    best_loss_ = loss;
    best_ = trial_.augmented;
  }

  Learner& learner_;
  Loss before_;
  Weights<double> trial_;
  Vector<double> best_;
  double best_loss_ = std::numeric_limits<double>::infinity();
};

}  // namespace fisherform::detail
