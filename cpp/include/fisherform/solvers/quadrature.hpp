// Lanczos's method turns a matrix A and a vector z into a tridiagonal T, such that e₁ᵀf(T)e₁ is the Gauss
// rule for zᵀf(A)z/zᵀz. For a random z the mean of that is tr f(A)/size.
#pragma once

#include "diagonalise.hpp"
#include "preconditioners/metric.hpp"

namespace fisherform::detail {

struct Tridiagonal {
  std::vector<double> diagonal, beside;  // beside[j] joins row j to the next, even for the last

  /// e₁ᵀlog(T)e₁, from log x = ∫ 1/(c + t) − 1/(x + t) dt + log c by the trapezium rule in log t.
  double logarithm() const {
    constexpr double step = 0.5;
    const double centre = diagonal[0];
    double sum = 0;
    for (int node = -140; node <= 60; ++node) {
      const double t = centre * std::exp(step * node);
      double below = 0;  // what the later rows take from the pivot
      for (std::size_t j = diagonal.size() - 1; j > 0; --j)
        below = square(beside[j - 1]) / std::max(diagonal[j] + t - below, t);
      sum -= t * below / ((centre + t) * std::max(centre + t - below, t));
    }
    return std::log(centre) + step * sum;
  }

  /// The nodes, and beside them their weights.
  std::pair<Vector<double>, Vector<double>> rule(const Services& services) const {
    const auto size = static_cast<Index>(diagonal.size());
    Matrix<double> matrix = Matrix<double>::Zero(size, size);
    for (Index j = 0; j < size; ++j) {
      matrix(j, j) = diagonal[j];
      if (j > 0) matrix(j, j - 1) = matrix(j - 1, j) = beside[j - 1];
    }
    Vector<double> nodes = diagonalise(matrix, true, services).cwiseMax(0);
    return {std::move(nodes), matrix.col(0).cwiseAbs2()};
  }

  /// The most weight that any measure with these moments can have at x. By the inequalities of Chebyshev,
  /// Markov and Stieltjes, the rule's weight below x is off by no more than that.
  double uncertainty(double x) const {
    if (beside.back() == 0) return 0;
    double sum = 1, previous = 0, current = 1;
    for (std::size_t j = 0; j + 1 < diagonal.size() && sum < 1e30; ++j) {
      const double next = ((x - diagonal[j]) * current - (j > 0 ? beside[j - 1] * previous : 0)) / beside[j];
      previous = std::exchange(current, next);
      sum += square(next);
    }
    return 1 / sum;
  }
};

/// For a random ±1 vector on the free parameters. `norm` is at least ‖A‖.
inline Tridiagonal lanczos(const DampedProduct& apply, Random& random, Index steps, double norm) {
  // Without the basis, rounding makes copies of the large eigenvalues: no harm, but a waste of steps.
  const Index size = apply.free().size();
  Matrix<double> basis(size * steps <= Index{1} << 24 ? steps : 0, size);
  Vector<double> current = apply.free(), previous = Vector<double>::Zero(size), next, parts;
  for (Index u = 0; u < size; ++u) current[u] *= random.symmetric() > 0 ? 1 : -1;
  current.normalize();
  Tridiagonal T;
  for (Index step = 0; step < steps; ++step) {
    check_interrupt();
    apply(current, next);
    next /= norm;
    T.diagonal.push_back(current.dot(next));
    next -= T.diagonal.back() * current + (step > 0 ? T.beside.back() : 0) * previous;
    if (basis.rows() > 0) {
      basis.row(step) = current;
      Eigen::Map<Matrix<double>> row(next.data(), 1, size);
      add_product<double>(row, product<double, Transposed::right>(row, basis.topRows(step + 1)),
                          basis.topRows(step + 1), -1);
    }
    const double length = next.norm();
    T.beside.push_back(length > 1e-14 * T.diagonal[0] ? length : 0);
    if (T.beside.back() == 0) break;
    previous.swap(current);
    current = next / length;
  }
  for (double& entry : T.diagonal) entry *= norm;
  for (double& entry : T.beside) entry *= norm;
  return T;
}

struct LogProbe {
  double value, excess;  // the second bounds what the quadrature has added
};

/// An estimate of log|M⁻¹·A|/size. Conjugate gradients from z ~ N(0, M) are Lanczos's method for
/// M^(−½)·A·M^(−½) from a uniform direction. If ρ is their relative residual and `least` is below that
/// matrix's spectrum, the rule for the logarithm is too high by at most ρ²·log(1 + T₁₁/least).
inline LogProbe probe_logarithm(const DampedProduct& apply, Metric& metric, Random& random, double least) {
  constexpr Index most_steps = 2000;
  Vector<double> r, z, direction, image;
  metric.sample(random, r);
  metric.precondition(r, direction);
  const double start = r.dot(direction), spread = 1 / std::sqrt(apply.free().sum());
  double energy = start, carried = 0, excess = std::numeric_limits<double>::infinity();
  Tridiagonal T;
  for (Index step = 0; step < most_steps; ++step) {
    check_interrupt();
    apply(direction, image);
    const double curvature = direction.dot(image) / energy;
    if (!(curvature > 0)) break;
    r -= image / curvature;
    metric.precondition(r, z);
    const double ratio = std::abs(r.dot(z)) / energy;
    T.diagonal.push_back(curvature + carried);
    T.beside.push_back(std::sqrt(ratio) * curvature);
    carried = ratio * curvature;
    energy *= ratio;
    direction = z + ratio * direction;
    excess = energy / start * std::log1p(T.diagonal[0] / least);
    // Far below the scatter of the probes.
    if (excess <= 0.03 * spread * std::clamp(T.beside[0] / T.diagonal[0], 1e-9, 1.0)) break;
  }
  return {T.diagonal.empty() ? 0 : T.logarithm(), excess};
}

}  // namespace fisherform::detail
