// One centred input, no biases, and an activation that is a weighted sum of erf(z/(λ√2)): the arcsine
// series in Newton's form, which holds to n = 1e200.
//
// A unit of standardised weight v, with s = v², has the Hermite coordinates v·ψ_r(s), where
//   ψ_r(s) = √(2κ_r/π) · Σ_λ weight · s^r/(λ² + s)^(r+½),   κ_r = C(2r, r)/(4^r·(2r + 1)).
// Over the units of student and teacher, ψ(s_i) = Σ_j ψ[s_0…s_j]·Π_{l<j}(s_i − s_l). The divided
// differences stay independent as units merge or vanish, and the products have no cancellation.
#pragma once

#include "../support/simd_math.hpp"
#include "design.hpp"
#include "rows.hpp"
#include "triangle.hpp"

namespace fisherform::detail {

class SeriesDesign final : public Design {
 public:
  /// The series is slow for saturated units, and a teacher outside the model gains nothing by it.
  static bool suits(const BayesModel& model) {
    const GaussianData* gaussian = single_gaussian(model.task->inputs);
    if (gaussian == nullptr || !gaussian->centred() || model.width() > 1 || model.shape().output_bias ||
        !model.prior.gaussian_outputs())
      return false;
    const ActivationData& traits = model.centre.traits();
    const auto erf = [](const Node& node) {
      return node.scale_squared > 0 && node.weight[0] == 0 && node.weight[2] == 0;
    };
    if (traits.nodes.empty() || traits.constant != 0 || traits.slope != 0 ||
        !std::all_of(traits.nodes.begin(), traits.nodes.end(), erf) ||
        model.task->teacher->activation != model.centre.activation)
      return false;
    const std::vector<Index> live = model.live_teacher_units();
    const auto inside = [&](Index i) {
      return std::abs(model.task->teacher->first()(i, 0)) <= model.prior.input_bound;
    };
    return gaussian->variances[0] * square(model.prior.input_bound) <= 100 &&
           static_cast<Index>(live.size()) <= model.shape().units &&
           std::all_of(live.begin(), live.end(), inside);
  }

  explicit SeriesDesign(const BayesModel& model)
      : students_(model.shape().units),
        deviation_(std::sqrt(single_gaussian(model.task->inputs)->variances[0])),
        erfs_(static_cast<Index>(model.centre.traits().nodes.size())),
        nodes_(students_),
        teacher_outputs_(model.task->teacher->second()(Eigen::all, model.live_teacher_units())) {
    for (const Index i : model.live_teacher_units())
      nodes_.push_back({std::abs(model.task->teacher->first()(i, 0))});
    count_ = static_cast<Index>(nodes_.size());
    signs_.setOnes(count_);
    Index node = students_;
    for (const Index i : model.live_teacher_units())
      signs_[node++] = std::copysign(1.0, model.task->teacher->first()(i, 0));
    order_.resize(count_);
    s_.resize(count_);
    const Index stride = whole_packs<double>(erfs_);
    scales_.setZero(2, stride);
    scales_.row(0).setOnes();
    for (Index at = 0; at < erfs_; ++at) {
      const Node& erf = model.centre.traits().nodes[at];
      scales_.col(at) << erf.scale_squared, erf.weight[1];
    }
    term_.resize(count_, stride);
    inverse_.resize(count_, stride);
    roots_.resize(count_ * count_, widest_pack<double>);
    peaks_.resize(count_);
    differences_.resize(count_, most_terms);
    coefficients_.resize(most_terms);
    double binomial = 2 / pi<double>();
    for (Index r = 0; r < most_terms; ++r) {
      const auto odd = static_cast<double>(2 * r + 1);
      coefficients_[r] = std::sqrt(binomial / odd);
      binomial *= odd / (odd + 1);
    }
  }

  void reduce(const Hidden& b, Matrix<double>& system) override {
    for (Index i = 0; i < students_; ++i) {
      signs_[i] = std::copysign(1.0, b[i].high);
      nodes_[i] = b[i].times(signs_[i]);
    }
    order_nodes();
    const Index terms = double_kernels().sampler->sum_series(
        {count_, erfs_, s_.data(), coefficients_.data(), &scales_(0, 0), &scales_(1, 0), view_of(term_),
         view_of(inverse_), roots_.data(), peaks_.data(), view_of(differences_)});
    triangulate(differences_, terms, triangle_);
    system.setZero(students_ + teacher_outputs_.rows(), triangle_.cols());
    for (Index place = 0; place < count_; ++place) {
      const Index i = order_[place];
      const auto add_to = [&](Index row, double weight) {
        for (Index j = 0; j <= place; ++j)
          subtract_multiple(&system(row, 0), -weight * products_(i, j), &triangle_(j, 0), j + 1);
      };
      if (i < students_) add_to(i, 1);
      for (Index p = 0; i >= students_ && p < teacher_outputs_.rows(); ++p)
        add_to(students_ + p, teacher_outputs_(p, i - students_));
    }
  }

  double reach() const override { return 1e200; }
  double nanoseconds() const override {
    const auto count = static_cast<double>(count_);
    return 100 + 12 * count * count + (erfs_ > 1 ? 600 : 100) * count;
  }

 private:
  static constexpr Index most_terms = 4096;

  /// Leja's order, in which each product is the largest of those that remain.
  void order_nodes() {
    products_.resize(count_, count_);
    for (Index i = 0; i < count_; ++i) {
      order_[i] = i;
      products_(i, 0) = deviation_ * signs_[i] * nodes_[i].high;
    }
    for (Index j = 0; j < count_; ++j) {
      const auto smaller = [&](Index x, Index y) {
        return std::abs(products_(x, j)) < std::abs(products_(y, j));
      };
      std::iter_swap(order_.begin() + j, std::max_element(order_.begin() + j, order_.end(), smaller));
      const Coordinate& pivot = nodes_[order_[j]];
      s_[j] = flushed(square(deviation_ * pivot.high));
      for (Index place = j + 1; place < count_; ++place) {
        const Index i = order_[place];
        const double gap = square(deviation_) * nodes_[i].minus(pivot) * (nodes_[i].high + pivot.high);
        products_(i, j + 1) = flushed(products_(i, j) * gap);
      }
    }
  }

  /// Far below any scale that counts. It keeps subnormal numbers, which are slow, out of the loops.
  static double flushed(double x) { return std::abs(x) < 1e-140 ? 0 : x; }

  Index students_, count_ = 0;
  double deviation_;
  Index erfs_;
  std::vector<Coordinate> nodes_;  // |b| of the student's units, then of the teacher's
  Matrix<double> teacher_outputs_;
  std::vector<Index> order_;
  Vector<double> signs_, s_, coefficients_, peaks_;
  Matrix<double> scales_;  // λ², then the weights
  Matrix<double> products_, term_, inverse_, roots_, differences_, triangle_;
};

}  // namespace fisherform::detail
