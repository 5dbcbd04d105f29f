// Only the Python package builds this file and the rules of optimizers/.
#pragma once

#include <chrono>

#include "optimizer.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE Trainer::Trainer(const LearnerSettings& settings, Schedule schedule, const Rule& rule)
    : learner_(std::make_unique<Learner>(settings)),
      optimizer_(rule(*learner_)),
      schedule_(std::move(schedule)),
      step_(schedule_.first_step),
      next_(learner_->weights.augmented),
      checkpoint_{step_, next_, 0} {
  const auto records = static_cast<Index>(schedule_.recorded_steps.size());
  require_memory("the record of the run", records, next_.size(), 3 * sizeof(double), "record fewer steps");
  // The exact loss costs more than a stochastic step, so stop_loss looks at it only now and then.
  if (learner_->batch_size > 0)
    loss_interval_ = std::max<Index>(
        {1, 100 / learner_->batch_size, learner_->task->targets.rows() / learner_->batch_size});
}

FISHERFORM_DEFINE Trainer::Trainer(Trainer&&) noexcept = default;
FISHERFORM_DEFINE Trainer& Trainer::operator=(Trainer&&) noexcept = default;
FISHERFORM_DEFINE Trainer::~Trainer() = default;

FISHERFORM_DEFINE Matrix<double> Trainer::optimizer_state() const { return optimizer_->state(); }

/// A fast-growing activation overflows before its weights reach the divergence limit. The run then goes back
/// to its checkpoint. If the weights that it was given are at fault, that is the caller's error.
template <class Work>
bool Trainer::overflows(const Work& work) {
  try {
    work();
    return false;
  } catch (const std::invalid_argument&) {
    if (step_ == schedule_.first_step) throw;
  }
  step_ = checkpoint_.step;
  next_ = checkpoint_.weights;
  learner_->move_to(next_);
  history_.crossings.resize(checkpoint_.crossings);
  record();
  return true;
}

FISHERFORM_DEFINE const char* Trainer::advance(double seconds) {
  const char* reason = nullptr;
  const auto work = [&] {
    reason = take_steps(seconds);
    if (reason != nullptr) record();
  };
  return overflows(work) ? "diverged" : reason;
}

FISHERFORM_DEFINE const History& Trainer::finish() {
  overflows([&] { record(); });
  return history_;
}

FISHERFORM_DEFINE const char* Trainer::take_steps(double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  const bool quick = optimizer_->quick();
  while (true) {
    if (upcoming_ < schedule_.recorded_steps.size() && schedule_.recorded_steps[upcoming_] == step_) {
      record();
      ++upcoming_;
    }
    if (schedule_.stop_loss && (step_ % loss_interval_ == 0 || step_ == schedule_.last_step) &&
        loss() <= *schedule_.stop_loss)
      return "stop_loss";
    if (step_ == schedule_.last_step) return "completed";
    Random random(schedule_.seed, static_cast<std::uint64_t>(step_));
    if (!optimizer_->step(*learner_, random, next_)) return "singular";
    if (learner_->knows_loss()) loss();
    if (!in_range(next_)) return "diverged";
    note_crossings();
    learner_->move_to(next_);
    ++step_;
    if ((!quick || step_ % 256 == 0) && Clock::now() > deadline) return nullptr;
  }
}

/// The exact loss at the current step, which becomes the checkpoint.
FISHERFORM_DEFINE double Trainer::loss() {
  const double value = learner_->loss().value;
  checkpoint_.step = step_;
  checkpoint_.weights = learner_->weights.augmented;
  checkpoint_.crossings = history_.crossings.size();
  return value;
}

/// Records the current step, unless it is the latest record.
FISHERFORM_DEFINE void Trainer::record() {
  const auto step = static_cast<double>(step_);
  if (!history_.steps.empty() && history_.steps.back() == step) return;
  const double value = loss();
  const Vector<double> theta = learner_->theta(learner_->weights.augmented);
  history_.parameters.insert(history_.parameters.end(), theta.begin(), theta.end());
  history_.losses.push_back(value);
  history_.steps.push_back(step);
}

FISHERFORM_DEFINE void Trainer::note_crossings() {
  const auto before = learner_->weights.second();
  const auto after = learner_->weights.layout.second(next_);
  for (Index p = 0; p < before.rows(); ++p) {
    for (Index i = 0; i < learner_->weights.shape().units; ++i) {
      const double from = before(p, i), to = after(p, i);
      if (from == 0 || (from > 0 ? to > 0 : to < 0)) continue;
      const double step = static_cast<double>(step_) + from / (from - to);
      history_.crossings.insert(history_.crossings.end(),
                                {step, static_cast<double>(i), static_cast<double>(p)});
    }
  }
}

}  // namespace fisherform::detail
