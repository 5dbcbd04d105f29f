// Preconditioned conjugate gradients on A = F + damping·I, one right-hand side at a time.
#pragma once

#include "../support/progress.hpp"
#include "iterative.hpp"

namespace fisherform::detail {

class ConjugateGradient {
 public:
  struct Report {
    Index iterations = 0;
    double residual = 1;  // ‖g − A·x‖/‖g‖, recomputed from x
    bool stalled = false;
  };

  ConjugateGradient(const Problem<double>& problem, double damping, Preconditioner& preconditioner)
      : scalings_(problem.scalings),
        apply_(problem.fisher, damping),
        inner_(preconditioner.own_product() != nullptr ? *preconditioner.own_product() : apply_),
        preconditioner_(preconditioner) {}

  /// Leaves in x the iterate with the least residual. g is not zero. Each step tells `reach` what share of
  /// the digits it has gained.
  Report solve(const Vector<double>& g, double rtol, Index max_iterations, Vector<double>& x,
               const std::function<void(double)>& reach) {
    const double scale = g.norm();
    Report report;
    x.setZero(g.size());
    r_ = g;
    // The recurrence drifts from the true residual, so restart from that until it is met or stalls.
    while (!report.stalled && report.residual > rtol && report.iterations < max_iterations) {
      trial_.setZero(g.size());
      preconditioner_.turn(r_, false);
      if (preconditioner_.start(r_, trial_)) {
        inner_(trial_, image_);
        r_ -= image_;
      }
      // A restart that must gain many digits is below the rounding floor, which one digit shows as well.
      const double target = std::max(0.8 * rtol, report.iterations > 0 ? 0.1 * report.residual : 0);
      iterate(std::max(target, epsilon<double>()) * scale, max_iterations, report.iterations,
              [&](double norm) { reach(std::clamp(std::log(norm / scale) / std::log(rtol), 0.0, 1.0)); });
      preconditioner_.turn(best_, true);
      best_ += x;
      scalings_.project_augmented(best_.data());
      const double residual = true_residual(g, best_) / scale;
      report.stalled = !(residual < 0.7 * report.residual) && report.iterations < max_iterations;
      if (residual < report.residual) {
        report.residual = residual;
        x = best_;
      }
    }
    return report;
  }

  /// A lower bound on ‖A‖, by a few steps of the power method.
  double norm(const Vector<double>& start) {
    double length = start.norm();
    image_ = start;
    for (int step = 0; step < 3 && length > 0; ++step) {
      z_ = image_ / length;
      apply_(z_, image_);
      length = image_.norm();
    }
    return length;
  }

 private:
  double true_residual(const Vector<double>& g, const Vector<double>& x) {
    apply_(x, image_);
    r_ = g - image_;
    // g has nothing along these directions, and no iteration could remove what rounding puts there.
    scalings_.project_augmented(r_.data());
    return r_.norm();
  }

  /// Advances the step trial_ and r_, in the preconditioner's coordinates, and leaves the best in best_.
  void iterate(double target, Index max_iterations, Index& iterations,
               const std::function<void(double)>& reach) {
    best_ = trial_;
    double least = r_.norm(), curvature = 0;
    for (; least > target && iterations < max_iterations; ++iterations) {
      reach(least);
      preconditioner_.precondition(r_, z_);
      // Explicit conjugation tolerates a preconditioner that rounding has made slightly asymmetric.
      if (curvature > 0) {
        direction_ = z_ - z_.dot(image_) / curvature * direction_;
      } else {
        direction_ = z_;
      }
      inner_(direction_, image_);
      curvature = direction_.dot(image_);
      const double step = direction_.dot(r_) / curvature;
      if (!(curvature > 0 && std::isfinite(step))) return;
      trial_ += step * direction_;
      r_ -= step * image_;
      if (const double norm = r_.norm(); norm < least) {
        least = norm;
        best_ = trial_;
      }
    }
  }

  const ScalingDirections& scalings_;
  DampedProduct apply_;
  const DampedProduct& inner_;
  Preconditioner& preconditioner_;
  Vector<double> trial_, best_, r_, z_, direction_, image_;
};

FISHERFORM_DEFINE Answer iterate(const Problem<double>& problem, const Request& request,
                                 Preconditioner& preconditioner, double expected, double cost) {
  const Layout& layout = problem.fisher.layout();
  const SolveOptions& options = request.options;
  const auto count = static_cast<double>(request.count);
  const double affordable = std::max(2 * expected, request.budget / (cost * std::max(count, 1.0)));
  const Index most = affordable < static_cast<double>(options.max_iterations) ? static_cast<Index>(affordable)
                                                                              : options.max_iterations;
  const EntryError<double> entries = problem.fisher.entry_error();
  const Vector<double> diagonal = free_diagonal(problem.fisher);
  const Stage stage("conjugate gradients");
  ConjugateGradient iteration(problem, options.damping, preconditioner);
  Answer answer;
  answer.backward = false;
  answer.columns.setZero(layout.size(), request.count);
  Vector<double> augmented_g, augmented_x;
  double norm = 0;
  bool missed = false;
  for (Index column = 0; column < request.count; ++column) {
    const double largest = request.g->col(column).cwiseAbs().maxCoeff();
    if (largest == 0) continue;
    const double scale = std::ldexp(1.0, std::ilogb(largest));  // keeps squares in range, exactly
    const Vector<double> g = request.g->col(column) / scale;
    auto x = answer.columns.col(column);
    layout.scatter(VectorView(g), augmented_g);
    const auto report = iteration.solve(augmented_g, options.rtol, most, augmented_x, [&](double share) {
      stage.reach(static_cast<double>(column) + share, count);
    });
    layout.gather(augmented_x, x);
    if (const ResultError error = solution_error(entries, diagonal, x, g);
        error.total() > answer.error.total())
      answer.error = error;
    x *= scale;
    answer.iterations = std::max(answer.iterations, report.iterations);
    answer.residual = std::max(answer.residual, report.residual);
    if (report.residual <= options.rtol) continue;
    // Rounding x alone leaves a residual of up to ε·‖A‖·‖x‖, so no solver could be sure to do better.
    if (report.stalled && norm == 0) norm = iteration.norm(augmented_g);
    const double backward_error = report.residual / (norm * augmented_x.norm() / g.norm() + 1);
    const double rounding = 16 * epsilon<double>() * entries.growth;
    (report.stalled && backward_error <= std::min(options.rtol, rounding) ? answer.backward : missed) = true;
    answer.cut_short = answer.cut_short || (!report.stalled && most < options.max_iterations);
  }
  if (missed) {
    answer.failure = text("conjugate gradients reached a residual of ", answer.residual, " in ",
                          answer.iterations, " iterations, not rtol = ", options.rtol,
                          ". Pass a larger damping, rtol or max_iterations, or use the Cholesky method");
  }
  return answer;
}

}  // namespace fisherform::detail
