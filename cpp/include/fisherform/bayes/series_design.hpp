// One centred input and no biases: the arcsine series in Newton's form, which holds to n = 1e200.
//
// A unit of standardised weight v, with s = v², has the Hermite coordinates v·ψ_r(s), where
//   ψ_r(s) = √(2κ_r/π) · Σ_λ weight · s^r/(λ² + s)^(r+½),   κ_r = C(2r, r)/(4^r·(2r + 1)).
// Over the units of student and teacher, ψ(s_i) = Σ_j ψ[s_0…s_j]·Π_{l<j}(s_i − s_l). The divided
// differences stay independent as units merge or vanish, and the products have no cancellation.
#pragma once

#include "least_squares.hpp"
#include "model.hpp"

namespace fisherform::detail {

class SeriesDesign final : public Design {
 public:
  /// The series is slow for saturated units, and a teacher outside the model gains nothing by it.
  static bool suits(const BayesModel& model) {
    const GaussianData* gaussian = single_gaussian(model.task->inputs);
    if (gaussian == nullptr || !gaussian->centred() || model.width() > 1 || model.shape().output_bias ||
        !model.prior.gaussian_outputs())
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
        rule_(model.centre.activation),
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
    const Index stride = whole_packs<double>(rule_.size);
    scales_.setZero(2, stride);
    scales_.row(0).setOnes();
    for (Index at = 0; at < rule_.size; ++at)
      scales_.col(at) << rule_.scale_squared(at), rule_.nodes[at].weight[1];
    term_.resize(count_, stride);
    inverse_.resize(count_, stride);
    roots_.resize(count_ * count_, double_lanes);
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
    for (Index at = 0; at < term_.cols(); at += double_lanes) start_series(at);
    triangulate(differences_, sum_series(), triangle_);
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
    return 100 + 12 * count * count + (rule_.size > 1 ? 600 : 100) * count;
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

  /// The divided differences of weight/√(λ² + s), by Leibniz's rule on √·√ and then on √·(1/√).
  void start_series(Index at) {
    const auto table = [&](Index i, Index j) { return &roots_(i * count_ + j, 0); };
    for (Index j = 0; j < count_; ++j) {
      const DoublePack shifted = load(&scales_(0, at)) + s_[j], own = root(shifted);
      store(&inverse_(j, at), 1.0 / shifted);
      store(table(j, j), own);
      DoublePack entry = j == 0 ? load(&scales_(1, at)) : DoublePack{};
      for (Index i = j - 1; i >= 0; --i) {
        DoublePack sum = splat(i + 1 == j ? 1.0 : 0.0);
        for (Index l = i + 1; l < j; ++l) sum -= load(table(i, l)) * load(table(l, j));
        store(table(i, j), sum / (load(table(i, i)) + own));
        entry -= load(&term_(i, at)) * load(table(i, j));
      }
      store(&term_(j, at), entry / own);
    }
  }

  /// Each term is the last times s/(λ² + s). Returns the number of terms, a whole number of packs.
  Index sum_series() {
    peaks_.setZero(count_);
    for (Index r = 0; r < most_terms; ++r) {
      bool negligible = r >= count_;
      for (Index j = 0; j < count_; ++j) {
        DoublePack sum{};
        for (Index at = 0; at < term_.cols(); at += double_lanes) sum += load(&term_(j, at));
        const double entry = differences_(j, r) = coefficients_[r] * sum_of_lanes<double>(sum);
        // The first j terms of difference j are mostly those of the differences before it.
        if (r >= j) peaks_[j] = std::max(peaks_[j], std::abs(entry));
        negligible &= std::abs(entry) <= 1e-4 * peaks_[j];
      }
      if (negligible && (r + 1) % double_lanes == 0) return r + 1;
      for (Index at = 0; at < term_.cols(); at += double_lanes) {
        DoublePack old_before{}, new_before{};
        for (Index j = 0; j < count_; ++j) {
          const DoublePack old = load(&term_(j, at));
          new_before = (s_[j] * old + old_before - new_before) * load(&inverse_(j, at));
          old_before = old;
          store(&term_(j, at), new_before);
        }
      }
    }
    return most_terms;
  }

  Index students_, count_ = 0;
  double deviation_;
  ScaleRule rule_;
  std::vector<Coordinate> nodes_;  // |b| of the student's units, then of the teacher's
  Matrix<double> teacher_outputs_;
  std::vector<Index> order_;
  Vector<double> signs_, s_, coefficients_, peaks_;
  Matrix<double> scales_;  // λ², then the weights
  Matrix<double> products_, term_, inverse_, roots_, differences_, triangle_;
};

}  // namespace fisherform::detail
