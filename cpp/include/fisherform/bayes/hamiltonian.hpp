// Hamiltonian Monte Carlo for exp(−U), U = gain·(loss(θ₀ + δ) − loss(θ₀)) + localization·‖δ‖²/2.
// It moves in coordinates z with δ = z·W, which the caller chooses to make the target round.
#pragma once

#include "../learning/objective.hpp"
#include "../model/checks.hpp"
#include "../support/linear_algebra.hpp"
#include "../support/random.hpp"

namespace fisherform::detail {

/// Row chain·count + r holds draw r of that chain.
struct Draws {
  Matrix<double> z, slope;  // the position and ∂U/∂z
  Vector<double> energy;    // gain·(loss − loss at θ₀)
  Vector<double> error;     // the change in the Hamiltonian over the trajectory that was proposed
};

class Hamiltonian {
 public:
  Hamiltonian(const Task& task, const Network& centre, double gain, double localization, std::uint64_t seed)
      : task_(TaskAccess::data(task)),
        centre_(weights_of(centre)),
        theta_(centre.parameters()),
        gain_(gain),
        localization_(localization),
        seed_(seed) {
    task_->require_student(centre.shape());
    at_centre_ = Objective(task_, centre_).loss(centre_);
  }

  /// The rounding error of an energy.
  double rounding() const { return gain_ * at_centre_.noise; }

  /// `count` draws from each row of `starts`. A trajectory has up to `leaps` steps of about `step`.
  Draws run(const MatrixView& W, const MatrixView& starts, double step, Index leaps, Index count) {
    const Index chains = starts.rows(), size = theta_.size();
    require_length("W", W.size(), size * size, "pair of parameters");
    require_length("a start", starts.cols(), size, "parameter");
    Draws draws{Matrix<double>(chains * count, size), Matrix<double>(chains * count, size),
                Vector<double>(chains * count), Vector<double>(chains * count)};
    const Matrix<double> transposed = W.transpose();
    const bool custom = centre_.traits().evaluate || task_->custom_teacher();
    ++stage_;
    parallel_for(chains, custom ? 1 : threads_for(2e3 * static_cast<double>(chains * count * leaps)),
                 [&](Index chain, int) {
                   Random random(seed_, stage_ << 32U | static_cast<std::uint64_t>(chain));
                   Walker walker{*this, W, transposed, {task_, centre_}, centre_};
                   Point here{starts.row(chain).transpose(), Vector<double>(size)};
                   walker.evaluate(here);
                   for (Index row = chain * count; row < (chain + 1) * count; ++row) {
                     draws.error[row] = walker.move(here, step, leaps, random);
                     draws.energy[row] = here.energy;
                     std::copy_n(here.z.data(), size, &draws.z(row, 0));
                     std::copy_n(here.slope.data(), size, &draws.slope(row, 0));
                   }
                 });
    return draws;
  }

 private:
  struct Point {
    Vector<double> z, slope;
    double energy = 0, potential = 0;
  };

  /// The work arrays of one chain.
  struct Walker {
    const Hamiltonian& target;
    MatrixView W, transposed;
    Objective objective;
    Weights<double> weights;
    Vector<double> delta = target.theta_, work = delta, momentum = delta, gradient{};
    Point trial{};

    static void transform(const Vector<double>& from, const MatrixView& by, Vector<double>& to) {
      const Index size = from.size();
      std::fill_n(to.data(), size, 0.0);
      kernels<double>().add_product({to.data(), 1, size, size}, {from.data(), 1, size, size}, view_of(by),
                                    Transposed::neither, 1.0);
    }

    void evaluate(Point& point) {
      transform(point.z, W, delta);
      for (Index u = 0; u < delta.size(); ++u) work[u] = target.theta_[u] + delta[u];
      weights.layout.scatter(work, weights.augmented);
      point.energy = target.gain_ * (objective.loss(weights, &gradient).value - target.at_centre_.value);
      point.potential = point.energy + target.localization_ * delta.squaredNorm() / 2;
      weights.layout.gather(gradient, work);
      for (Index u = 0; u < delta.size(); ++u)
        work[u] = target.gain_ * work[u] + target.localization_ * delta[u];
      transform(work, transposed, point.slope);
    }

    /// Varied steps get into narrow parts, and varied lengths cannot resonate.
    double move(Point& here, double step, Index leaps, Random& random) {
      constexpr double hopeless = 1e3;
      const double length = step * std::exp(-1.5 * square(random.uniform()));
      for (double& entry : momentum) entry = random.normal();
      const double before = here.potential + momentum.squaredNorm() / 2;
      double error = 0;
      trial = here;
      for (Index left = 1 + random.below(leaps); left > 0; --left) {
        for (Index u = 0; u < delta.size(); ++u) {
          momentum[u] -= length / 2 * trial.slope[u];
          trial.z[u] += length * momentum[u];
        }
        evaluate(trial);
        for (Index u = 0; u < delta.size(); ++u) momentum[u] -= length / 2 * trial.slope[u];
        error = trial.potential + momentum.squaredNorm() / 2 - before;
        if (!(std::abs(error) < hopeless)) return std::numeric_limits<double>::infinity();
        check_interrupt();
      }
      if (std::log(random.uniform()) < -error) std::swap(here, trial);
      return error;
    }
  };

  std::shared_ptr<const TaskData> task_;
  Weights<double> centre_;
  Vector<double> theta_;
  double gain_, localization_;
  Loss at_centre_;
  std::uint64_t seed_, stage_ = 0;
};

}  // namespace fisherform::detail
