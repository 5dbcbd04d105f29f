// A student family, its prior and its task. Here n is the sample size, b the hidden weights with their
// biases, and a the output weights with theirs.
#pragma once

#include "../learning/task.hpp"

namespace fisherform::detail {

/// A hidden weight as an unevaluated sum. The posterior closes in on a teacher's weight as fast as
/// 1/√n, and `low` keeps that offset to full relative precision however small it gets.
struct Coordinate {
  double high = 0, low = 0;

  Coordinate plus(double step) const {
    const Coordinate sum = exact_sum(high, step);
    return exact_sum(sum.high, sum.low + low);
  }
  double minus(const Coordinate& other) const { return (high - other.high) + (low - other.low); }
  Coordinate times(double sign) const { return {sign * high, sign * low}; }

 private:
  static Coordinate exact_sum(double x, double y) {
    const double sum = x + y, from_y = sum - x;
    return {sum, (x - (sum - from_y)) + (y - from_y)};
  }
};

/// b, unit by unit.
using Hidden = std::vector<Coordinate>;

/// b is confined to a box about the centre. a is Gaussian, or else confined to a box too.
struct Prior {
  bool jeffreys;  // the density in the boxes is √det I, not a constant
  bool local;     // the centre is not the origin, so units cannot be swapped or negated
  double input_bound, output_scale;

  bool gaussian_outputs() const { return !jeffreys && !local; }
};

struct BayesModel {
  Weights<double> centre;  // also gives the student's shape and activation
  Prior prior;
  std::shared_ptr<const TaskData> task;
  Inputs fisher_inputs;
  double noise_variance;

  const Shape& shape() const { return centre.shape(); }
  const Layout& layout() const { return centre.layout; }
  Index width() const { return layout().width(); }
  /// The hidden units, and the constant if there are output biases.
  Index basis_size() const { return layout().units(); }
  /// Such a function allows only one thread.
  bool calls_custom_function() const { return centre.traits().evaluate || task->custom_teacher(); }

  /// Whether negating a unit's hidden weights only multiplies it by ±1, which its output weights can undo.
  bool negatable() const { return centre.traits().reflection.pure(); }

  /// The teacher's units that contribute to its output. One without weights is the constant φ(0).
  std::vector<Index> live_teacher_units() const {
    std::vector<Index> live;
    for (Index i = 0; task->teacher && i < task->teacher->shape().units; ++i) {
      const bool silent = task->teacher->first().row(i).isZero(0) && task->teacher->traits().at_zero == 0;
      if (!silent && !task->teacher->second().col(i).isZero(0)) live.push_back(i);
    }
    return live;
  }
};

/// The target is √det I^volume_power · exp(−n·H), on the prior's support.
struct Temperature {
  double volume_power, n;
};

}  // namespace fisherform::detail
