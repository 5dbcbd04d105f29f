// Which units compute the same function of x, as far as the activation's traits tell.
#pragma once

#include <algorithm>
#include <vector>

#include "../model/inputs.hpp"
#include "../support/parallel.hpp"

namespace fisherform::detail {

/// The sign of a unit's input at x, or 0 where it is within rounding of zero.
inline int side_of(const Weights<double>& weights, Index i, const double* x) {
  const Index n = weights.shape().inputs;
  const double* const J = weights.first().data() + i * weights.layout.width();
  double sum = weights.shape().bias ? J[n] : 0, size = std::abs(sum);
  for (Index a = 0; a < n; ++a) {
    sum += J[a] * x[a];
    size += std::abs(J[a] * x[a]);
  }
  return std::abs(sum) <= static_cast<double>(n) * epsilon<double>() * size ? 0 : sum > 0 ? 1 : -1;
}

/// φ′ on one side of a kink, or at it.
inline double slope_on(const ActivationData& phi, int side) {
  return side > 0 ? 1 : side == 0 && phi.reflection.pure() && phi.reflection.sign > 0 ? 0 : phi.parameters[0];
}

inline bool is_straight(const ActivationData& phi) {
  return phi.kinked ? phi.reflection.sign < 0 : phi.degree == 0 || phi.degree == 1;
}

struct UnitRole {
  /// A unit that does not bend has the constant slope `slope`, and the value slope·h + offset. Only the
  /// ratio of the two is kept.
  bool bends = true;
  double slope = 0, offset = 0;
  bool opposite = false;  // to the first of its group
  /// On how many samples its slope is not zero.
  Index active = std::numeric_limits<Index>::max();
};

class UnitRoles {
 public:
  using Group = std::vector<Index>;

  UnitRoles(const Weights<double>& weights, const Inputs& inputs) : roles_(weights.layout.units()) {
    const ActivationData& phi = weights.traits();
    bool reflects = phi.reflection.sign != 0;
    for (Index i = 0; i < weights.layout.units(); ++i) {
      UnitRole& role = roles_[i];
      if (i == weights.shape().units) {
        role = {false, 0, 1};
      } else if (is_straight(phi)) {
        role = {false, phi.kinked ? 1 : phi.degree == 1 ? phi.parameters[1] : 0, phi.at_zero};
      } else if (ignores_x(weights, i)) {
        role = constant_role(phi, weights.shape().bias ? weights.first()(i, weights.shape().inputs) : 0);
      } else if (phi.kinked && samples_of(inputs) != nullptr) {
        // At the kink φ′ does not obey the reflection.
        if (survey(weights, i, *samples_of(inputs)) && !phi.reflection.pure()) reflects = false;
      }
    }
    group(weights, reflects);
  }

  const UnitRole& operator[](Index i) const { return roles_[i]; }
  /// Bending units that are equal, up to the sign and scale that φ allows. The last group has all others.
  const std::vector<Group>& groups() const { return groups_; }

  static bool ignores_x(const Weights<double>& weights, Index i) {
    return (weights.first().row(i).head(weights.shape().inputs).array() == 0).all();
  }

 private:
  static UnitRole constant_role(const ActivationData& phi, double bias) {
    if (phi.kinked) return {false, slope_on(phi, bias > 0 ? 1 : bias < 0 ? -1 : 0), 0};
    if (bias != 0) return {false, 1, bias};  // any φ(b) and φ′(b) other than zero give the same rank
    return {false, phi.reflection.pure() && phi.reflection.sign > 0 ? 0.0 : 1.0, phi.at_zero};
  }

  /// Returns whether a sample other than x = 0 lies on the kink.
  bool survey(const Weights<double>& weights, Index i, const Matrix<double>& X) {
    check_interrupt();
    UnitRole& role = roles_[i];
    role = {false, 0, 0, false, 0};
    bool seen = false, on_kink = false;
    for (Index row = 0; row < X.rows(); ++row) {
      const int side = side_of(weights, i, &X(row, 0));
      if (side == 0 && !weights.shape().bias && (X.row(row).array() == 0).all()) continue;
      const double slope = slope_on(weights.traits(), side);
      role.bends = role.bends || (std::exchange(seen, true) && slope != role.slope);
      role.slope = slope;
      role.active += slope != 0 ? 1 : 0;
      on_kink = on_kink || side == 0;
    }
    return on_kink;
  }

  /// A multiple that was rounded to double counts as a multiple.
  void group(const Weights<double>& weights, bool reflects) {
    const bool scales = weights.traits().homogeneity > 0;
    const double tolerance = scales ? 3 * epsilon<double>() : 0;
    const Index width = weights.layout.width();
    Matrix<double> rows = weights.first();
    const Vector<double> ramp = Vector<double>::LinSpaced(width, 1, 2);
    std::vector<std::pair<double, Index>> keys;  // equal rows have keys that are close
    std::vector<int> negated(roles_.size());
    Group straight;
    for (Index i = 0; i < rows.rows(); ++i) {
      if (!roles_[i].bends) {
        straight.push_back(i);
        continue;
      }
      double* const row = &rows(i, 0);
      negated[i] = reflects && *std::find_if(row, row + width, [](double v) { return v != 0; }) < 0 ? 1 : 0;
      if (negated[i] != 0) rows.row(i) *= -1;
      if (scales) rows.row(i) /= rows.row(i).cwiseAbs().maxCoeff();
      keys.emplace_back(ramp.dot(rows.row(i)), i);
    }
    std::sort(keys.begin(), keys.end());
    const double window = 8 * tolerance * std::pow(static_cast<double>(width), 1.5);
    const auto equal = [&](Index i, Index j) {
      for (Index a = 0; a < width; ++a) {
        if (std::abs(rows(i, a) - rows(j, a)) > tolerance * std::abs(rows(i, a))) return false;
      }
      return true;
    };
    for (auto first = keys.begin(); first != keys.end(); ++first) {
      if (first->second < 0) continue;
      Group& members = groups_.emplace_back(1, first->second);
      for (auto next = first + 1; next != keys.end() && next->first - first->first <= window; ++next) {
        if (next->second >= 0 && equal(first->second, next->second))
          members.push_back(std::exchange(next->second, -1));
      }
      std::sort(members.begin(), members.end());
      for (const Index i : members) roles_[i].opposite = negated[i] != negated[members[0]];
    }
    std::sort(groups_.begin(), groups_.end(), [](const Group& a, const Group& b) { return a[0] < b[0]; });
    groups_.push_back(std::move(straight));
  }

  std::vector<UnitRole> roles_;
  std::vector<Group> groups_;
};

}  // namespace fisherform::detail
