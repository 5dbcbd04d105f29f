// One step of a learning rule. All vectors are augmented.
#pragma once

#include "learner.hpp"

namespace fisherform::detail {

class Optimizer {
 public:
  Optimizer() = default;
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;
  /// Sets `next`, or returns false if the Fisher matrix cannot be solved for a step.
  virtual bool step(Learner& learner, Random& random, Vector<double>& next) = 0;
  /// What a continued run needs beside the weights.
  virtual Matrix<double> state() const { return {}; }
  /// Whether a step is so short that reading the clock after each would slow the run.
  virtual bool quick() const { return false; }
};

}  // namespace fisherform::detail
