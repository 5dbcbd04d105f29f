// One step of each learning rule. All vectors are augmented.
#pragma once

#include "../fisher/access.hpp"
#include "examples.hpp"

namespace fisherform::detail {

/// Beyond this a run has diverged. It leaves room for the loss and F to stay finite.
inline constexpr double divergence_limit = 1e30;

inline bool in_range(const Vector<double>& weights) {
  bool fine = true;
  for (const double weight : weights) fine &= std::abs(weight) <= divergence_limit;
  return fine;
}

/// What the rules share: the current weights, and the task seen exactly or through examples.
struct Learner {
  std::shared_ptr<const TaskData> task;
  Weights<double> weights;
  Layout free;
  Objective objective;
  Examples examples;
  double learning_rate;
  Index batch_size;  // 0 for the exact gradient
  Vector<double> gradient;

  Learner(const Network& start, const Task& source, Mask mask, double rate, Index batch)
      : task(TaskAccess::data(source)),
        weights(weights_of(start)),
        free(start.shape(), std::move(mask)),
        objective(task, weights),
        examples(task),
        learning_rate(rate),
        batch_size(batch) {}

  Vector<double> theta(const Vector<double>& augmented) const {
    Vector<double> result(weights.layout.size());
    weights.layout.gather(augmented, result);
    return result;
  }
  Network network() const { return {weights.shape(), theta(weights.augmented), weights.activation}; }

  /// The exact loss at `weights`. Without batches it sets `gradient` too.
  Loss loss() {
    if (!loss_) loss_ = objective.loss(weights, batch_size == 0 ? &gradient : nullptr);
    return *loss_;
  }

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
};

class GradientDescent final : public Optimizer {
 public:
  explicit GradientDescent(const Learner& learner) : online_(learner.free) {
    learner.free.scatter(Vector<double>::Constant(learner.free.size(), learner.learning_rate), rates_);
  }

  bool step(Learner& learner, Random& random, Vector<double>& next) override {
    if (learner.batch_size == 1) {
      learner.examples.draw(random);
      online_.descend(learner.weights, learner.examples.x(), learner.examples.y(), rates_.data(),
                      next.data());
    } else {
      learner.compute_gradient(random);
      next = learner.weights.augmented - rates_.cwiseProduct(learner.gradient);
    }
    return true;
  }

 private:
  Vector<double> rates_;  // zero where a weight is frozen
  SingleSample online_;
};

/// θ ← θ − η·(F + damping·I)⁻¹·g, eq. 59 of the paper when the damping is zero.
/// A fixed damping prevents the jumps by which it leaves a singularity, and none fails from a singular
/// start. So without a given damping it tries both none and 0.01 × loss, and takes the lower loss.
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
      const double after = judge(learner, trial_).value;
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

/// Amari, Park and Fukumizu (2000): keep the inverse of the running estimate G ← (1 − ε)·G + ε·∇f∇fᵀ.
/// Their update is the first order in ε of the Woodbury identity. The whole identity is used here,
/// since it costs the same and keeps the inverse positive definite.
class AdaptiveNaturalGradient final : public Optimizer {
 public:
  /// `rate` is ε for one example. An empty `inverse` starts from the identity.
  AdaptiveNaturalGradient(const Learner& learner, std::optional<double> rate, const MatrixView& inverse) {
    const Index size = learner.free.size();
    require_memory("the running inverse", size, size, 3 * sizeof(double),
                   "use NaturalGradient, which needs no such matrix");
    if (inverse.size() > 0 && (inverse.rows() != size || inverse.cols() != size))
      reject("the saved running inverse has the wrong size");
    inverse_ = inverse.size() > 0 ? Matrix<double>(inverse) : Matrix<double>::Identity(size, size);
    // G must remember several times as many examples as it has rows.
    const double per_example = rate.value_or(1 / (100 + 10 * static_cast<double>(size)));
    kept_ = std::max(std::pow(1 - per_example, static_cast<double>(learner.batch_size)), epsilon<double>());
  }

  bool step(Learner& learner, Random& random, Vector<double>& next) override {
    const InterruptScope whole_step(nullptr);  // the inverse must stay in step with the weights
    const Batch batch = learner.examples.draw(random, learner.batch_size);
    const Matrix<double> gradients = jacobian(learner.weights, learner.free, batch.X);
    const Matrix<double> residuals =
        (evaluate(learner.weights, batch.X) - batch.y).reshaped<Eigen::RowMajor>(1, gradients.rows());
    const auto count = static_cast<double>(learner.batch_size);
    const double ridge = kept_ * count / (1 - kept_);
    const Matrix<double> images = product<double>(gradients, inverse_);
    Matrix<double> small = product<double, Transposed::right>(images, gradients);
    small.diagonal().array() += ridge;
    if (!factor_cholesky<double>(small)) return false;
    Matrix<double> gains = images.transpose();
    solve_cholesky<double>(small, gains);
    const Index tile = product_tile<double> / 2, size = inverse_.rows();
    parallel_for(
        blocks_of(size, tile), threads_for(static_cast<double>(inverse_.size())), [&](Index task, int) {
          const Index row = task * tile, height = std::min(tile, size - row);
          auto strip = inverse_.block(row, 0, height, row + height);
          add_product<double>(strip, gains.middleRows(row, height), images.leftCols(row + height), -1.0);
          strip /= kept_;
        });
    mirror_lower<double>(inverse_);
    // The new inverse times the gradients is the gains, scaled.
    const Matrix<double> direction = product<double, Transposed::right>(residuals, gains);
    learner.free.scatter(direction.row(0).transpose(), next);
    next = learner.weights.augmented - learner.learning_rate / (1 - kept_) * next;
    return true;
  }

  Matrix<double> state() const override { return inverse_; }

 private:
  Matrix<double> inverse_;
  double kept_ = 0;  // the share of G that one step keeps
};

}  // namespace fisherform::detail
