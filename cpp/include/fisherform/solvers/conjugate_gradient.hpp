// Conjugate gradients on A = F + damping·I, with a two-level preconditioner. With K the Kronecker
// inverse and Q the coarse solve, it starts from x = Q·g and preconditions by z = K·r, z += Q·(r − A·z).
// All vectors are augmented, and zero where a parameter is frozen.
#pragma once

#include <optional>

#include "preconditioners/linear_part.hpp"
#include "preconditioners/quadratic_part.hpp"

namespace fisherform::detail {

struct IterationReport {
  Index iterations;
  double residual;  // ‖g − A·x‖/‖g‖, recomputed from x
};

class ConjugateGradient {
 public:
  ConjugateGradient(FisherOperator<double>& fisher, double damping) : damping_(damping) {
    const Layout& layout = fisher.layout();
    layout.scatter(Vector<double>::Ones(layout.size()), free_);
    const Vector<double> diagonal = fisher.diagonal();
    KroneckerFactor inputs = second_moment(fisher.inputs(), layout.width()), units;
    if (layout.units() <= KroneckerFactor::largest_dense) {
      units.dense = fisher.gains();
      units.diagonal = units.dense.diagonal();
    } else {
      units.diagonal = layout.first(diagonal).rowwise().sum() / std::max(inputs.diagonal.sum(), 1e-300);
    }
    units.isolate_unused(layout.first(free_).rowwise().sum().eval());
    inputs.isolate_unused(layout.first(free_).colwise().sum().eval());
    if (CoarseSpace::affordable(layout)) {
      const Vector<double> shift = constant_direction(fisher, inputs);
      coarse_.emplace(fisher, free_, shift, damping);
      for (auto& u : LinearPart::patterns(fisher))
        linear_parts_.emplace_back(fisher, *coarse_, std::move(u), damping);
      if (layout.all_of_J_free() && (shift.size() == 0 || layout.shape().bias))
        coarse_projection_ = Projection::radial;
    }
    if (QuadraticPart::applies(fisher, units, inputs))
      quadratic_part_.emplace(fisher, units.dense, inputs.dense, damping);
    const auto second = diagonal.tail(layout.shape().outputs * layout.units()).array();
    second_scale_ = (coarse_ ? 0.0 : 1.0) / (second + damping + 1e-300);
    kronecker_.emplace(std::move(units), std::move(inputs), damping);
  }

  /// Leaves in x the iterate with the least residual. g is not zero.
  IterationReport solve(FisherOperator<double>& fisher, const Vector<double>& g, double rtol,
                        Index max_iterations, Vector<double>& x) {
    const double scale = g.norm();
    IterationReport report{0, 1.0};
    x.setZero(g.size());
    r_ = g;
    // The recurrence drifts from the true residual, so restart from that until it is met or stalls.
    for (bool progress = true; progress && report.residual > rtol && report.iterations < max_iterations;) {
      trial_ = x;
      if (coarse_) {
        coarse_->correct(r_, trial_);
        true_residual(fisher, g, trial_);
      }
      iterate(fisher, 0.8 * rtol * scale, max_iterations, report.iterations);
      const double residual = true_residual(fisher, g, best_) / scale;
      progress = residual < 0.7 * report.residual;
      if (residual < report.residual) {
        report.residual = residual;
        x = best_;
      }
    }
    return report;
  }

 private:
  /// The bias if there is one, and otherwise E[xxᵀ]⁻¹·E[x] if the inputs have a mean.
  static Vector<double> constant_direction(const FisherOperator<double>& fisher,
                                           const KroneckerFactor& moment) {
    const Index n = fisher.shape().inputs;
    if (fisher.shape().bias) return Vector<double>::Unit(n + 1, n);
    if (moment.dense.size() == 0) return {};
    Vector<double> mean = InputMoments(fisher.inputs()).mean;
    if ((mean.array() == 0).all()) return {};
    Cholesky<double>(moment.dense, 1e-12 * moment.diagonal.maxCoeff(), true).solve(mean.data(), 1);
    return mean;
  }

  void apply(FisherOperator<double>& fisher, const Vector<double>& v, Vector<double>& out,
             Projection projection = Projection::none) const {
    fisher.apply(v, out, projection);
    out = (out + damping_ * v).cwiseProduct(free_);
  }

  double true_residual(FisherOperator<double>& fisher, const Vector<double>& g, const Vector<double>& x) {
    apply(fisher, x, image_);
    r_ = g - image_;
    return r_.norm();
  }

  void precondition(FisherOperator<double>& fisher) {
    z_.resize(r_.size());
    kronecker_->apply(fisher.layout().first(r_), fisher.layout().first(z_));
    for (const LinearPart& part : linear_parts_)
      part.correct(fisher.layout().first(r_), fisher.layout().first(z_));
    if (quadratic_part_) quadratic_part_->correct(fisher.layout().first(r_), fisher.layout().first(z_));
    z_.tail(second_scale_.size()) = r_.tail(second_scale_.size()).cwiseProduct(second_scale_);
    if (fisher.size() < z_.size()) z_.array() *= free_.array();
    if (!coarse_) return;
    apply(fisher, z_, remainder_, coarse_projection_);
    remainder_ = r_ - remainder_;
    coarse_->correct(remainder_, z_);
  }

  /// Advances trial_ and r_, and leaves the best iterate in best_.
  void iterate(FisherOperator<double>& fisher, double target, Index max_iterations, Index& iterations) {
    best_ = trial_;
    double least = r_.norm(), curvature = 0;
    for (; least > target && iterations < max_iterations; ++iterations) {
      check_interrupt();
      precondition(fisher);
      // Explicit conjugation tolerates a preconditioner that rounding has made slightly asymmetric.
      if (curvature > 0) {
        direction_ = z_ - z_.dot(image_) / curvature * direction_;
      } else {
        direction_ = z_;
      }
      apply(fisher, direction_, image_);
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

  double damping_;
  Vector<double> free_;
  std::optional<KroneckerInverse> kronecker_;
  std::optional<CoarseSpace> coarse_;
  std::vector<LinearPart> linear_parts_;
  std::optional<QuadraticPart> quadratic_part_;
  Projection coarse_projection_ = Projection::none;
  Vector<double> second_scale_;  // Jacobi on the second layer, where there is no coarse space
  Vector<double> trial_, best_, r_, z_, direction_, image_, remainder_;
};

}  // namespace fisherform::detail
