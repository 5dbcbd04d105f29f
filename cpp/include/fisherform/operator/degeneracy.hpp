// Null vectors that F has by structure, on its free parameters: zero, duplicate and opposite units,
// null input directions, and too few samples. Only what is certain is counted.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>

#include "../model/inputs.hpp"
#include "../support/linear_algebra.hpp"

namespace fisherform::detail {

/// Directions v within a set of inputs along which v·x is always zero. Input n is the biases' 1.
class NullDirections {
 public:
  explicit NullDirections(const Inputs& inputs) : inputs_(inputs) {
    constexpr double surely_regular = 1e11;
    for (const Component& component : components_of(inputs)) {
      regular_ = regular_ || component.gaussian->conditioning() < surely_regular;
    }
  }

  Index count(const std::vector<Index>& among) {
    if (regular_ || among.empty()) return 0;
    if (among != last_) last_count_ = compute(last_ = among);
    return last_count_;
  }

 private:
  /// The null space of the covariance, less one if the mean has a component in it.
  Index compute(const std::vector<Index>& among) {
    if (!moments_) moments_.emplace(inputs_);
    const Index size = static_cast<Index>(among.size()), n = inputs_.size();
    Matrix<double> covariance = Matrix<double>::Zero(size, size);
    Vector<double> mean = Vector<double>::Ones(size);
    for (Index a = 0; a < size && among[a] < n; ++a) {
      mean[a] = moments_->mean[among[a]];
      for (Index b = 0; b < size && among[b] < n; ++b)
        covariance(a, b) = moments_->covariance(among[a], among[b]);
    }
    const PivotedCholesky<double> pivoted(covariance, 8 * static_cast<double>(size) * epsilon<double>());
    Vector<double> scale = mean.cwiseAbs() + covariance.diagonal().cwiseSqrt();
    for (Index r = 0; r < pivoted.rank; ++r) {
      const double share = mean[pivoted.order[r]] / pivoted.factor(pivoted.order[r], r);
      mean -= share * pivoted.factor.col(r);
      scale += std::abs(share) * pivoted.factor.col(r).cwiseAbs();
    }
    const bool mean_escapes = std::any_of(pivoted.order.begin() + pivoted.rank, pivoted.order.end(),
                                          [&](Index a) { return std::abs(mean[a]) > 1e-12 * scale[a]; });
    return size - pivoted.rank - (mean_escapes ? 1 : 0);
  }

  const Inputs& inputs_;
  bool regular_ = false;
  std::optional<InputMoments> moments_;
  std::vector<Index> last_;
  Index last_count_ = 0;
};

/// Parameters that share one function of x are told apart only by their vectors over the outputs.
class OutputDirections {
 public:
  /// False if `direction` is zero, one too many, or exactly parallel to an earlier one.
  bool add(const Vector<double>& direction) {
    Index lead = 0;
    if (direction.cwiseAbs().maxCoeff(&lead) == 0 || static_cast<Index>(kept_.size()) == direction.size())
      return false;
    for (const auto& earlier : kept_) {
      bool parallel = earlier[lead] != 0;
      for (Index p = 0; parallel && p < direction.size(); ++p) {
        const double left = direction[p] * earlier[lead], right = earlier[p] * direction[lead];
        parallel = left == right && std::fma(direction[p], earlier[lead], -left) ==
                                        std::fma(earlier[p], direction[lead], -right);
      }
      if (parallel) return false;
    }
    kept_.push_back(direction);
    return true;
  }

 private:
  std::vector<Vector<double>> kept_;
};

class Degeneracy {
 public:
  Degeneracy(const Weights<double>& weights, const Layout& layout, const Inputs& inputs) {
    NullDirections null_directions(inputs);
    Index null_inputs = 0;
    for (const auto& group : equivalent_units(weights)) {
      const Index before = nullity_;
      for (const auto& inputs_kept : drop_dependent(weights, layout, group))
        null_inputs += null_directions.count(inputs_kept);
      if (nullity_ > before) describe(weights, group);
    }
    if (null_inputs > 0)
      note("the inputs have a null direction (a singular covariance, or constant or dependent columns)");
    nullity_ += null_inputs;
    if (const auto* samples = samples_of(inputs)) {
      const Index missing = layout.size() - samples->rows() * layout.shape().outputs;
      if (missing > 0)
        note(text(samples->rows(), " samples cannot determine ", layout.size(), " parameters"));
      nullity_ = std::max(nullity_, missing);
    }
  }

  /// A lower bound on the dimension of the null space.
  Index nullity() const { return nullity_; }
  const std::string& causes() const { return causes_; }

 private:
  using Group = std::vector<Index>;

  static bool constant(const Weights<double>& weights, Index i) {
    return (weights.first().row(i).head(weights.shape().inputs).array() == 0).all();
  }

  /// Groups the units that are equal up to sign. All units that ignore x form one group.
  static std::vector<Group> equivalent_units(const Weights<double>& weights) {
    Matrix<double> rows = weights.first();
    for (Index i = 0; i < rows.rows(); ++i) {
      Index lead = 0;
      rows.row(i).cwiseAbs().maxCoeff(&lead);
      rows.row(i) *= constant(weights, i) ? 0 : std::copysign(1.0, rows(i, lead));
    }
    Group order(rows.rows());
    std::iota(order.begin(), order.end(), Index{0});
    std::stable_sort(order.begin(), order.end(), [&](Index i, Index j) {
      return std::lexicographical_compare(&rows(i, 0), &rows(i, 0) + rows.cols(), &rows(j, 0),
                                          &rows(j, 0) + rows.cols());
    });
    std::vector<Group> groups;
    for (const Index i : order) {
      if (groups.empty() || rows.row(i) != rows.row(groups.back()[0])) groups.emplace_back();
      groups.back().push_back(i);
    }
    return groups;
  }

  /// Counts the group's dependent parameters, and returns the inputs that each of its units keeps.
  std::vector<Group> drop_dependent(const Weights<double>& weights, const Layout& layout,
                                    const Group& group) {
    const Shape& shape = layout.shape();
    const bool ignores_x = constant(weights, group[0]);
    OutputDirections of_value;
    for (const Index i : group) {
      const bool silent = i < shape.units && (weights.first().row(i).array() == 0).all();
      for (Index p = 0; p < shape.outputs; ++p) {
        if (!layout.is_free(layout.second_position(p, i))) continue;
        if (silent || !of_value.add(Vector<double>::Unit(shape.outputs, p))) ++nullity_;
      }
    }
    std::vector<Group> kept(group.size());
    const bool alone = group.size() == 1 && !ignores_x && (weights.second().col(group[0]).array() != 0).any();
    for (Index a = 0; a < layout.width(); ++a) {
      OutputDirections of_input;
      // In a constant unit, the bias acts like an output weight.
      OutputDirections& directions = ignores_x && a == shape.inputs ? of_value : of_input;
      for (std::size_t member = 0; member < group.size(); ++member) {
        const Index i = group[member];
        if (i == shape.units || !layout.is_free(layout.first_position(i, a))) continue;
        if (alone || directions.add(weights.second().col(i))) {
          kept[member].push_back(a);
        } else {
          ++nullity_;
        }
      }
    }
    return kept;
  }

  void describe(const Weights<double>& weights, Group group) {
    if (group.back() == weights.shape().units) group.pop_back();
    for (const Index i : group) {
      if ((weights.second().col(i).array() == 0).all())
        note(text("unit ", i, " has zero output weight (elimination)"));
      if (constant(weights, i)) {
        note(text("unit ", i, " has zero input weights"));
      } else if (i != group[0]) {
        const bool same = weights.first().row(i) == weights.first().row(group[0]);
        note(text("units ", group[0], " and ", i, same ? " are duplicates (overlap)" : " are opposite"));
      }
    }
  }

  void note(const std::string& cause) {
    constexpr int listed = 6;
    if (notes_ <= listed) causes_ += (notes_ > 0 ? "; " : "") + (notes_ < listed ? cause : "and more");
    ++notes_;
  }

  Index nullity_ = 0;
  std::string causes_;
  int notes_ = 0;
};

}  // namespace fisherform::detail
