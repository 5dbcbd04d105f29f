// A two-level preconditioner for A = F + damping·I. With K the Kronecker inverse and Q the coarse solve,
// an iteration starts from x = Q·g and preconditions by z = K·r, z += Q·(r − A·z).
#pragma once

#include "../iterative.hpp"
#include "linear_part.hpp"
#include "principal_axes.hpp"
#include "quadratic_part.hpp"

namespace fisherform::detail {

class TwoLevel final : public Preconditioner {
 public:
  static double set_up_cost(FisherOperator<double>& fisher) {
    const auto [units, width, coarse] = dense_sizes(fisher.layout());
    const double small = std::min(units, width), large = std::max(units, width);
    return 1e7 + 8 * sustained_product_cost(fisher) +
           fill_cost(static_cast<Index>(coarse + units), fisher.inputs()) * 4 +
           square(coarse) * (coarse / 6 + 2 * width) + large * large * large / 2 + 6 * small * small * small;
  }

  static double apply_cost(FisherOperator<double>& fisher) {
    const auto [units, width, coarse] = dense_sizes(fisher.layout());
    const auto size = static_cast<double>(fisher.layout().augmented_size());
    return (coarse > 0 ? 0.6 * sustained_product_cost(fisher) : 0) + 20 * square(coarse) +
           50 * square(units) + 2 * size * (units + width + 100);
  }

  /// With `axes`, it works on those.
  TwoLevel(FisherOperator<double>& original, PrincipalAxes* axes, double damping, const Services& services)
      : layout_(original.layout()),
        axes_(axes),
        apply_(axes != nullptr ? axes->fisher() : original, damping) {
    FisherOperator<double>& fisher = axes != nullptr ? axes->fisher() : original;
    const Layout& layout = layout_;
    const Vector<double>& free = apply_.free();
    const Vector<double> diagonal = fisher.diagonal();
    KroneckerFactor inputs = second_moment(fisher.inputs(), layout.width());
    KroneckerFactor units = unit_gains(fisher, diagonal, inputs, KroneckerFactor::largest_dense);
    units.isolate_unused(layout.first(free).rowwise().sum().eval());
    inputs.isolate_unused(layout.first(free).colwise().sum().eval());
    if (CoarseSpace::affordable(layout)) {
      const Vector<double> shift = constant_direction(fisher, inputs);
      coarse_.emplace(fisher, free, shift, damping);
      for (auto& u : LinearPart::patterns(fisher))
        linear_parts_.emplace_back(fisher, *coarse_, std::move(u), damping);
      if (layout.all_of_J_free() && (shift.size() == 0 || layout.shape().bias))
        coarse_projection_ = Projection::radial;
    }
    if (QuadraticPart::applies(fisher, units, inputs))
      quadratic_part_.emplace(
          fisher, units.dense,
          inputs.dense.size() > 0 ? inputs.dense : Matrix<double>(inputs.diagonal.asDiagonal()), damping,
          services);
    const auto second = diagonal.tail(layout.shape().outputs * layout.units()).array();
    second_scale_ = (coarse_ ? 0.0 : 1.0) / (second + damping + 1e-300);
    kronecker_.emplace(std::move(units), std::move(inputs), damping, services);
  }

  const DampedProduct* own_product() const override { return &apply_; }
  void turn(Vector<double>& v, bool back) const override {
    if (axes_ != nullptr) axes_->turn(v, back);
  }

  bool start(const Vector<double>& residual, Vector<double>& x) override {
    if (coarse_) coarse_->correct(residual, x);
    return coarse_.has_value();
  }

  void precondition(const Vector<double>& r, Vector<double>& z) override {
    z.resize(r.size());
    kronecker_->apply(layout_.first(r), layout_.first(z));
    for (const LinearPart& part : linear_parts_) part.correct(layout_.first(r), layout_.first(z));
    if (quadratic_part_) quadratic_part_->correct(layout_.first(r), layout_.first(z));
    z.tail(second_scale_.size()) = r.tail(second_scale_.size()).cwiseProduct(second_scale_);
    if (layout_.size() < z.size()) z.array() *= apply_.free().array();
    if (!coarse_) return;
    apply_(z, remainder_, coarse_projection_);
    remainder_ = r - remainder_;
    coarse_->correct(remainder_, z);
  }

 private:
  /// Of the two Kronecker factors and the coarse space, or 0 for one that is not dense.
  static std::array<double, 3> dense_sizes(const Layout& layout) {
    const auto dense = [](Index size) {
      return static_cast<double>(size <= KroneckerFactor::largest_dense ? size : 0);
    };
    return {dense(layout.units()), dense(layout.width()),
            static_cast<double>(CoarseSpace::affordable(layout) ? CoarseSpace::size_for(layout) : 0)};
  }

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

  const Layout& layout_;
  PrincipalAxes* axes_;
  DampedProduct apply_;
  std::optional<KroneckerInverse> kronecker_;
  std::optional<CoarseSpace> coarse_;
  std::vector<LinearPart> linear_parts_;
  std::optional<QuadraticPart> quadratic_part_;
  Projection coarse_projection_ = Projection::none;
  Vector<double> second_scale_;  // Jacobi on the second layer, where there is no coarse space
  Vector<double> remainder_;
};

}  // namespace fisherform::detail
