// Which Hermite columns (hermite_columns.hpp) are the longest. The squared lengths of a degree add up to
// a sum over the units, and are shared out among its monomials as Π spread_a^α_a.
#pragma once

#include <numeric>
#include <queue>

#include "../../operator/entries.hpp"
#include "../diagonalise.hpp"

namespace fisherform::detail {

inline constexpr Index highest_hermite_degree = 28;

/// The units under one Gaussian x = μ + root·z, whose axes go by falling variance.
struct HermiteUnits {
  Units<double> units;
  double share;
  Matrix<double> root, directions;  // row i of the second is u_i = rootᵀ·J_i/τ_i, and has no zero

  HermiteUnits(const Weights<double>& weights, const Component& component)
      : units(weights, *component.gaussian, Pairing::own, highest_hermite_degree + 4),
        share(component.weight) {
    const Index n = weights.shape().inputs;
    Matrix<double> axes = component.gaussian->dense();
    const Vector<double> variances = diagonalise(axes, true);
    root.resize(n, n);
    for (Index a = 0; a < n; ++a)
      root.col(a) = std::sqrt(std::max(variances[n - 1 - a], 0.0)) * axes.row(n - 1 - a);
    directions = product<double>(weights.first().leftCols(n), root);
    for (Index i = 0; i < directions.rows(); ++i) {
      for (Index a = 0; a < n; ++a) {
        double& u = directions(i, a) *= units.scalars(inverse_tau)[i];
        if (std::abs(u) < 1e-20) u = 1e-20;
      }
    }
  }

  /// τᵈ·E φ⁽ᵈ⁺ᵉ⁾(h_i)/√d!, for e = 0, 1 and 2.
  std::array<double, 3> derivatives(const UnitArrays<double>& view, Index i, Index degree) const {
    std::array<double, 3> found{};
    double factor = 1;
    for (Index extra = 0; extra < 3; ++extra) {
      found[extra] = factor * view.coefficients(i)[(degree + extra) * widest_pack<double>];
      factor *= view[inverse_tau][i] * std::sqrt(static_cast<double>(degree + extra + 1));
    }
    return found;
  }
};

class HermiteTerms {
 public:
  struct Family {
    Index component, output, degree;
  };
  struct Term {
    double length;  // squared
    Index family;
    std::array<unsigned char, highest_hermite_degree> axes;  // its factors, rising
    bool operator<(const Term& other) const { return length < other.length; }
  };

  /// Judges by a sample of the units.
  explicit HermiteTerms(const FisherOperator<double>& whole) {
    constexpr Index sample = 256;
    const Index k = whole.shape().units, count = std::min(k, sample);
    std::vector<Index> chosen(count);
    for (Index i = 0; i < count; ++i) chosen[i] = i * k / count;
    const Weights<double> weights = weights_of_units(whole.weights(), chosen);
    const auto& components = components_of(whole.inputs());
    for (std::size_t c = 0; c < components.size(); ++c) {
      const HermiteUnits units(weights, components[c]);
      spreads_.push_back(spreads_of(units));
      for (Index output = 0; output < weights.shape().outputs; ++output) {
        for (Index degree = 0; degree <= highest_hermite_degree; ++degree)
          add_family({static_cast<Index>(c), output, degree}, units,
                     static_cast<double>(k) / static_cast<double>(count));
      }
    }
  }

  const std::vector<Family>& families() const { return families_; }
  const std::vector<Term>& terms() const { return terms_; }

  /// Lists the longest `count`, if there are as many, and returns how many there are.
  Index list(Index count) {
    while (static_cast<Index>(terms_.size()) < count && !waiting_.empty()) {
      const Term term = terms_.emplace_back(waiting_.top());
      waiting_.pop();
      listed_.push_back(listed_.back() + term.length);
      // Every monomial comes from one other: that with its first factor off axis 0 moved down.
      const Family& family = families_[term.family];
      const std::vector<double>& spread = spreads_[family.component];
      const Index first = std::count(term.axes.begin(), term.axes.begin() + family.degree, 0);
      for (Index at = std::max<Index>(first - 1, 0); at < std::min(first + 1, family.degree); ++at) {
        Term next = term;
        const std::size_t axis = ++next.axes[at];
        if (axis == spread.size() || (at + 1 < family.degree && axis > term.axes[at + 1])) continue;
        next.length *= spread[axis] / spread[axis - 1];
        if (next.length > 0) waiting_.push(next);
      }
    }
    return std::min(count, static_cast<Index>(terms_.size()));
  }

  /// A little less than `count` if the lengths fall steeply there, as they do after each degree when Σ = I.
  Index at_gap(Index count) const {
    for (Index less = count - 1; 5 * less >= 4 * count && less > 0; --less) {
      if (terms_[less - 1].length > 3 * terms_[less].length) return less;
    }
    return count;
  }

  /// The squared length of the next after the longest `count`, which are listed, and the sum of all the rest.
  double next_length(Index count) const {
    return count < static_cast<Index>(terms_.size()) ? terms_[count].length
           : waiting_.empty()                        ? 0
                                                     : waiting_.top().length;
  }
  double tail(Index count) const { return std::max(total_ - listed_[count], 0.0); }

 private:
  /// How far the units reach along each axis, falling from 1. Steep units count little more than others.
  static std::vector<double> spreads_of(const HermiteUnits& hermite) {
    const Index k = hermite.units.size();
    const double* const variances = hermite.units.scalars(unit_variance);
    const double typical = std::accumulate(variances, variances + k, 1e-200) / static_cast<double>(k);
    std::vector<double> spreads(hermite.root.cols());
    double largest = 1e-300;
    for (Index a = hermite.root.cols() - 1; a >= 0; --a) {
      double sum = 0;
      for (Index i = 0; i < k; ++i)
        sum += square(hermite.directions(i, a)) * variances[i] / (variances[i] + typical);
      spreads[a] = largest = std::max(largest, sum);
    }
    for (double& spread : spreads) spread /= largest;
    return spreads;
  }

  void add_family(Family family, const HermiteUnits& hermite, double scale) {
    const UnitArrays<double> units = hermite.units.arrays();
    const Index degree = family.degree;
    const double variance = hermite.root.squaredNorm(), offset = hermite.units.mu().squaredNorm();
    double length = 0;
    // A few steep units dominate the plain mean of a high degree, and the tail's blocks see to those.
    const double power = 2 / static_cast<double>(std::max<Index>(degree, 2));
    for (Index i = 0; i < units.size; ++i) {
      const auto e = hermite.derivatives(units, i, degree);
      const double w = units.w_row(family.output)[i], size = hermite.directions.row(i).squaredNorm();
      const double turning =
          static_cast<double>(degree) * square(e[0] * units[inverse_tau][i]) * variance / size;
      const double own = (square(e[0]) + w * w * (turning + square(e[1]) * offset)) *
                         (size > 0.999 ? 1 : std::pow(size, static_cast<double>(degree)));
      length += std::pow(own, power) / static_cast<double>(units.size);
    }
    length = static_cast<double>(units.size) * std::pow(length, 1 / power);
    if (!(length > 1e-30 * total_)) return;
    std::vector<double> sums(degree + 1);  // of all monomials of each degree in the spreads
    sums[0] = 1;
    for (const double spread : spreads_[family.component]) {
      for (Index d = 1; d <= degree; ++d) sums[d] += spread * sums[d - 1];
    }
    length *= scale * hermite.share;
    total_ += length;
    waiting_.push({length / sums[degree], static_cast<Index>(families_.size()), {}});
    families_.push_back(family);
  }

  std::vector<Family> families_;
  std::vector<std::vector<double>> spreads_;  // for each Gaussian
  std::vector<Term> terms_;
  std::priority_queue<Term> waiting_;
  std::vector<double> listed_{0};
  double total_ = 0;
};

}  // namespace fisherform::detail
