// The step loop, and what it records. Step t draws from stream t of the seed, so a run that is stopped
// and continued takes the same path as one that is not.
#pragma once

#include "rules.hpp"
#include "task.hpp"

namespace fisherform::detail {

/// Beyond this a run has diverged. It leaves room for the loss and F to stay finite.
inline constexpr double divergence_limit = 1e30;

/// What every rule is given.
struct LearnerSettings {
  Network start;
  Task task;
  Mask free;
  double learning_rate;
  Index batch_size;  // 0 for the exact gradient
};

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
  Trainer(const LearnerSettings& settings, Schedule schedule, const Rule& rule);
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  Index step() const { return step_; }
  /// What a continued run needs beside the weights.
  Matrix<double> optimizer_state() const;

  /// Runs for about `seconds`. Returns why the run has stopped, or null if it has not.
  /// After an exception the state is that of the last whole step.
  const char* advance(double seconds);
  /// The records, of which the last is the current step.
  const History& finish();

 private:
  const char* take_steps(double seconds);
  double loss();
  void record();
  void note_crossings();
  template <class Work>
  bool overflows(const Work& work);

  std::unique_ptr<Learner> learner_;
  std::unique_ptr<Optimizer> optimizer_;
  Schedule schedule_;
  Index step_, loss_interval_ = 1;
  std::size_t upcoming_ = 0;
  Vector<double> next_;
  History history_;

  /// The start, or else the latest step whose loss is known to be finite.
  struct Checkpoint {
    Index step;
    Vector<double> weights;
    std::size_t crossings;
  } checkpoint_;
};

}  // namespace fisherform::detail
