// The step loop, and what it records. Step t draws from stream t of the seed, so a run that is stopped
// and continued takes the same path as one that is not.
#pragma once

#include <chrono>

#include "optimizers.hpp"

namespace fisherform::detail {

struct Schedule {
  Index first_step, last_step;
  std::vector<Index> recorded_steps;  // ascending
  std::optional<double> stop_loss;
  std::uint64_t seed;
};

/// Flat arrays, one entry or row for each record.
struct History {
  std::vector<double> steps, parameters, losses;
  std::vector<double> crossings;  // the interpolated step, the unit and the output of each zero of w
};

class Trainer {
 public:
  /// make_optimizer(learner) returns the rule.
  template <class Make>
  Trainer(Learner learner, Schedule schedule, const Make& make_optimizer)
      : learner_(std::move(learner)),
        schedule_(std::move(schedule)),
        optimizer_(make_optimizer(learner_)),
        step_(schedule_.first_step),
        next_(learner_.weights.augmented) {
    const auto records = static_cast<Index>(schedule_.recorded_steps.size());
    require_memory("the record of the run", records, next_.size(), 3 * sizeof(double), "record fewer steps");
    // The exact loss costs more than a stochastic step, so stop_loss looks at it only now and then.
    if (learner_.batch_size > 0)
      loss_interval_ = std::max<Index>(
          {1, 100 / learner_.batch_size, learner_.task->targets.rows() / learner_.batch_size});
  }

  Index step() const { return step_; }
  const History& history() const { return history_; }
  const Optimizer& optimizer() const { return *optimizer_; }

  /// Runs for about `seconds`. Returns why the run has stopped, or null if it has not.
  /// After an exception the state is that of the last whole step.
  const char* advance(double seconds) {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
    const bool quick =
        dynamic_cast<const GradientDescent*>(optimizer_.get()) != nullptr && learner_.batch_size == 1;
    while (true) {
      if (upcoming_ < schedule_.recorded_steps.size() && schedule_.recorded_steps[upcoming_] == step_) {
        record();
        ++upcoming_;
      }
      if (schedule_.stop_loss && (step_ % loss_interval_ == 0 || step_ == schedule_.last_step) &&
          learner_.loss().value <= *schedule_.stop_loss)
        return "stop_loss";
      if (step_ == schedule_.last_step) return "completed";
      Random random(schedule_.seed, static_cast<std::uint64_t>(step_));
      if (!optimizer_->step(learner_, random, next_)) return "singular";
      if (!in_range(next_)) return "diverged";
      note_crossings();
      learner_.move_to(next_);
      ++step_;
      if ((!quick || step_ % 256 == 0) && Clock::now() > deadline) return nullptr;
    }
  }

  /// Records the current step, unless it is the latest record.
  void record() {
    const auto step = static_cast<double>(step_);
    if (!history_.steps.empty() && history_.steps.back() == step) return;
    const double loss = learner_.loss().value;
    const Vector<double> theta = learner_.theta(learner_.weights.augmented);
    history_.parameters.insert(history_.parameters.end(), theta.begin(), theta.end());
    history_.losses.push_back(loss);
    history_.steps.push_back(step);
  }

 private:
  void note_crossings() {
    const auto before = learner_.weights.second();
    const auto after = learner_.weights.layout.second(next_);
    for (Index p = 0; p < before.rows(); ++p) {
      for (Index i = 0; i < learner_.weights.shape().units; ++i) {
        const double from = before(p, i), to = after(p, i);
        if (from == 0 || (from > 0 ? to > 0 : to < 0)) continue;
        const double step = static_cast<double>(step_) + from / (from - to);
        history_.crossings.insert(history_.crossings.end(),
                                  {step, static_cast<double>(i), static_cast<double>(p)});
      }
    }
  }

  Learner learner_;
  Schedule schedule_;
  std::unique_ptr<Optimizer> optimizer_;
  Index step_, loss_interval_ = 1;
  std::size_t upcoming_ = 0;
  Vector<double> next_;
  History history_;
};

}  // namespace fisherform::detail
