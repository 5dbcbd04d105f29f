// Only the Python package builds this file and the rules of optimizers/.
#pragma once

#include <chrono>

#include "optimizer.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE Trainer::Trainer(const LearnerSettings& settings, Schedule schedule, const Rule& rule)
    : learner_(std::make_unique<Learner>(settings)),
      optimizer_(rule(*learner_)),
      schedule_(std::move(schedule)),
      next_(learner_->weights.augmented),
      checkpoint_{schedule_.first_step, next_, 0} {
  learner_->step = schedule_.first_step;
  learner_->saved_state.resize(0, 0);
  // The exact loss costs more than a stochastic step, so the goals look at it only now and then.
  if (!learner_->exact())
    goal_interval_ = std::max<Index>(
        {1, 100 / learner_->batch_size, learner_->task->targets.rows() / learner_->batch_size});
}

FISHERFORM_DEFINE Trainer::Trainer(Trainer&&) noexcept = default;
FISHERFORM_DEFINE Trainer& Trainer::operator=(Trainer&&) noexcept = default;
FISHERFORM_DEFINE Trainer::~Trainer() = default;

FISHERFORM_DEFINE Index Trainer::step() const { return learner_->step; }
FISHERFORM_DEFINE Matrix<double> Trainer::optimizer_state() const { return optimizer_->state(); }

/// A fast-growing activation overflows before its weights reach the divergence limit. The run then goes back
/// to its checkpoint. If the weights that it was given are at fault, that is the caller's error.
template <class Work>
bool Trainer::overflows(const Work& work) {
  try {
    work();
    return false;
  } catch (const std::invalid_argument&) {
    if (step() == 0) throw;
  }
  learner_->step = checkpoint_.step;
  next_ = checkpoint_.weights;
  learner_->move_to(next_);
  crossings_.resize(checkpoint_.crossings);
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

FISHERFORM_DEFINE void Trainer::finish() {
  overflows([&] { record(); });
}

FISHERFORM_DEFINE const Records& Trainer::records_after(double step) {
  auto& [steps, parameters, losses] = records_;
  const auto count = std::upper_bound(steps.begin(), steps.end(), step) - steps.begin();
  steps.erase(steps.begin(), steps.begin() + count);
  parameters.erase(parameters.begin(), parameters.begin() + count * learner_->weights.layout.size());
  losses.erase(losses.begin(), losses.begin() + count);
  return records_;
}

FISHERFORM_DEFINE const char* Trainer::take_steps(double seconds) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  const bool quick = optimizer_->quick(), has_goal = schedule_.stop_loss || schedule_.stop_gradient;
  const std::vector<Index>& wanted = schedule_.recorded_steps;
  constexpr std::size_t most_held = 1 << 20;
  Index& step = learner_->step;
  while (true) {
    if (upcoming_ < wanted.size() && wanted[upcoming_] == step) {
      record();
      ++upcoming_;
      if (schedule_.pause_at_records || records_.parameters.size() > most_held) return nullptr;
    }
    if (has_goal && (step % goal_interval_ == 0 || step == schedule_.last_step)) {
      if (const char* goal = reached_goal()) return goal;
    }
    if (step == schedule_.last_step) return "completed";
    if (optimizer_->settled()) {
      step =
          upcoming_ < wanted.size() ? std::min(wanted[upcoming_], schedule_.last_step) : schedule_.last_step;
      continue;
    }
    Random random(schedule_.seed, static_cast<std::uint64_t>(step));
    if (!optimizer_->step(*learner_, random, next_)) return "singular";
    if (learner_->knows_loss()) loss();
    if (!in_range(next_)) return "diverged";
    note_crossings();
    learner_->move_to(next_);
    ++step;
    if ((!quick || step % 256 == 0) && Clock::now() > deadline) return nullptr;
  }
}

FISHERFORM_DEFINE const char* Trainer::reached_goal() {
  const bool flat = schedule_.stop_gradient && learner_->exact_gradient_norm() <= *schedule_.stop_gradient;
  if (schedule_.stop_loss && loss() <= *schedule_.stop_loss) return "stop_loss";
  return flat ? "stop_gradient" : nullptr;
}

/// The exact loss at the current step, which becomes the checkpoint.
FISHERFORM_DEFINE double Trainer::loss() {
  const double value = learner_->exact_loss();
  checkpoint_.step = step();
  checkpoint_.weights = learner_->weights.augmented;
  checkpoint_.crossings = crossings_.size();
  return value;
}

/// Records the current step, unless it is the latest record.
FISHERFORM_DEFINE void Trainer::record() {
  if (last_recorded_ == step()) return;
  const double value = loss();
  const Vector<double> theta = learner_->theta(learner_->weights.augmented);
  records_.parameters.insert(records_.parameters.end(), theta.begin(), theta.end());
  records_.losses.push_back(value);
  records_.steps.push_back(static_cast<double>(step()));
  last_recorded_ = step();
}

FISHERFORM_DEFINE void Trainer::note_crossings() {
  const auto before = learner_->weights.second();
  const auto after = learner_->weights.layout.second(next_);
  for (Index p = 0; p < before.rows(); ++p) {
    for (Index i = 0; i < learner_->weights.shape().units; ++i) {
      const double from = before(p, i), to = after(p, i);
      if (from == 0 || (from > 0 ? to > 0 : to < 0)) continue;
      const double at = static_cast<double>(step()) + from / (from - to);
      crossings_.insert(crossings_.end(), {at, static_cast<double>(i), static_cast<double>(p)});
    }
  }
}

}  // namespace fisherform::detail
