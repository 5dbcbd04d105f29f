// Functions of the whole spectrum, without forming F. Each is exact if some solver can make it so for
// about the cost of an estimate.
#pragma once

#include "../operator/frobenius.hpp"
#include "../solvers/quadrature.hpp"
#include "state.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

inline void require_probes(const Probes& probes) {
  if (probes.count < 4) reject("probes must be at least 4, not ", probes.count);
}

/// The mean, with a standard error that allows for being estimated itself, as in Student's distribution.
/// `bias` bounds any other error.
inline Estimate mean_of(const Vector<double>& samples, double bias) {
  const auto count = static_cast<double>(samples.size());
  const double mean = samples.mean(), spread = Vector<double>(samples.array() - mean).stableNorm();
  return {mean, std::hypot(spread / std::sqrt(count * (count - 3)), bias / 2)};
}

inline Request probing(double damping, double rtol, Index count) {
  Request request{Job::solve, {damping, rtol}, count};
  request.options.digits = double_digits;
  request.matrix_free = true;
  return request;
}

/// Edges from 0 to just above `most`, with the second at `least`.
inline Vector<double> edges_for(const DensityOptions& options, double least, double most) {
  if (options.edges.size() > 0) return options.edges;
  most = most > 0 ? 1.01 * most : 1;
  least = std::clamp(0.99 * least, 1e-12 * most, most / 2);
  Vector<double> edges = Vector<double>::Zero(options.bins + 1);
  for (Index b = 1; b <= options.bins; ++b)
    edges[b] = most * std::pow(least / most, static_cast<double>(options.bins - b) /
                                                 static_cast<double>(std::max<Index>(options.bins - 1, 1)));
  return edges;
}

inline Vector<double> histogram(const Vector<double>& edges, const Vector<double>& nodes,
                                const Vector<double>& weights) {
  Vector<double> shares = Vector<double>::Zero(edges.size() - 1);
  for (Index j = 0; j < nodes.size(); ++j) {
    const Index bin =
        std::upper_bound(edges.data(), edges.data() + edges.size(), nodes[j]) - edges.data() - 1;
    if (bin >= 0 && bin < shares.size()) shares[bin] += weights[j];
  }
  return shares;
}

inline void require_density_options(const DensityOptions& options) {
  require_probes(options.probes);
  const Vector<double>& edges = options.edges;
  if (options.steps < 2) reject("steps must be at least 2, not ", options.steps);
  if (options.bins < 1) reject("bins must be at least 1, not ", options.bins);
  require_memory("the Lanczos matrix", options.steps, options.steps, 3 * sizeof(double), "pass fewer steps");
  require_memory("the histograms", options.bins, options.probes.count, 2 * sizeof(double),
                 "pass fewer bins or probes");
  bool rising = edges.size() != 1;
  for (Index b = 1; b < edges.size(); ++b) rising = rising && edges[b] > edges[b - 1];
  if (!rising) reject("the edges of the bins must be two or more rising numbers");
}

}  // namespace detail

FISHERFORM_DEFINE Estimate Fisher::estimate_logdet(double damping, const Probes& probes) {
  using namespace detail;
  require_positive("damping", damping);
  require_probes(probes);
  const Request request = probing(damping, 1e-3, probes.count);
  Solver& estimator = state_->choice.estimator(request);
  if (const auto exact = state_->choice.exact({Job::logdet, {damping}}, estimator.cost(request)))
    return {exact->logdet, exact->error.total() <= six_digits ? 0 : exact->error.total()};
  Metric& metric = *estimator.metric(request);
  const DampedProduct apply(state_->fisher, damping);
  const double norm = trace(), least = damping / (damping + norm);
  const auto count = static_cast<double>(size());
  const Stage stage("estimate of logdet");
  Vector<double> samples(probes.count);
  double excess = 0;
  for (Index probe = 0; probe < probes.count; ++probe) {
    stage.reach(probe, probes.count);
    Random random(probes.seed, probe);
    const LogProbe found = probe_logarithm(apply, metric, random, least);
    samples[probe] = count * found.value;
    excess += count * found.excess / static_cast<double>(probes.count);
  }
  const double rounding = epsilon<double>() * (std::sqrt(count) * largest_entry(diagonal()) / damping +
                                               100 * std::abs(metric.logdet()));
  const Estimate rest = mean_of(samples, excess + rounding);
  return {metric.logdet() + rest.value, rest.standard_error};
}

FISHERFORM_DEFINE Estimate Fisher::effective_dimension(double damping, const Probes& probes) {
  using namespace detail;
  require_positive("damping", damping);
  require_probes(probes);
  const auto count = static_cast<double>(size());
  const double ratio = trace() / damping;
  if (ratio <= 1e-6) return {ratio, square(ratio) / 2};  // the first term of the series, and the second
  // 2z·x − x·Ax misses z·A⁻¹z by at most ‖residual‖²/λ, which this makes 1e-4 of the least possible result.
  const double rtol = 0.01 * std::sqrt(ratio / (1 + ratio) / count);
  const Request request = probing(damping, rtol, probes.count);
  const double limit = state_->choice.estimator(request).cost(request);
  if (const auto exact = state_->choice.exact({Job::eigenvalues, {damping}, size()}, limit)) {
    const double value = (exact->values.array() / (exact->values.array() + damping)).sum();
    const double rounding = std::sqrt(count) * epsilon<double>() * exact->values.maxCoeff() / damping;
    return {value, rounding <= 1e-4 * value ? 0 : rounding};
  }
  const Stage stage("effective dimension");
  Vector<double> samples(probes.count), image(size());
  double bias = 0;
  const Index batch = std::clamp<Index>((Index{1} << 24) / size(), 1, probes.count);
  for (Index first = 0; first < probes.count; first += batch) {
    Eigen::MatrixXd z(size(), std::min(batch, probes.count - first)), x;
    for (Index column = 0; column < z.cols(); ++column) {
      Random random(probes.seed, first + column);
      for (Index u = 0; u < size(); ++u) z(u, column) = random.symmetric() > 0 ? 1 : -1;
    }
    const Stage::Part part(first, first + z.cols(), probes.count);
    try {
      x = state_->choice.solve(request, z).x;
    } catch (const ConvergenceError& error) {
      x = error.best;  // its residual goes into the standard error
    }
    for (Index column = 0; column < z.cols(); ++column) {
      state_->product(state_->fisher, x.col(column), image);
      image = z.col(column) - damping * x.col(column) - image;
      samples[first + column] = count - damping * (z.col(column) + image).dot(x.col(column));
      bias += image.squaredNorm() / static_cast<double>(probes.count);
    }
  }
  return mean_of(samples, bias);
}

FISHERFORM_DEFINE SpectralDensity Fisher::spectral_density(const DensityOptions& options) {
  using namespace detail;
  require_density_options(options);
  const Index probes = options.probes.count, steps = std::min(options.steps, size());
  const double limit = static_cast<double>(probes * steps) * sustained_product_cost(state_->fisher),
               norm = trace();
  SpectralDensity density;
  if (const auto exact = state_->choice.exact({Job::eigenvalues, {}, size()}, limit); exact || norm == 0) {
    const Vector<double> values = exact ? exact->values : Vector<double>::Zero(size());
    const double* const least =
        std::upper_bound(values.data(), &values[size() - 1], 1e-12 * values[size() - 1]);
    density.edges = edges_for(options, *least, values[size() - 1]);
    density.value =
        histogram(density.edges, values, Vector<double>::Ones(size())) / static_cast<double>(size());
    density.standard_error.setZero(density.value.size());
    return density;
  }
  const Stage stage("spectral density");
  const DampedProduct apply(state_->fisher, 0);
  std::vector<Tridiagonal> runs;
  std::vector<std::pair<Vector<double>, Vector<double>>> rules;
  double least = norm, most = 0;
  for (Index probe = 0; probe < probes; ++probe) {
    stage.reach(probe, probes);
    Random random(options.probes.seed, probe);
    const auto& [nodes, weights] = rules.emplace_back(
        runs.emplace_back(lanczos(apply, random, steps, norm)).rule(state_->choice.services()));
    // A heavy first node stands for all that is too small to resolve, which the first bin takes.
    least = std::min(least, nodes[weights[0] > 0.05 && nodes.size() > 1 ? 1 : 0]);
    most = std::max(most, nodes[nodes.size() - 1]);
  }
  const Vector<double>& edges = density.edges = edges_for(options, least, most);
  Matrix<double> shares(probes, edges.size() - 1);
  Vector<double> doubt = Vector<double>::Zero(edges.size());
  for (Index probe = 0; probe < probes; ++probe) {
    shares.row(probe) = histogram(edges, rules[probe].first, rules[probe].second);
    for (Index b = 0; b < edges.size(); ++b)
      doubt[b] += edges[b] > 0 ? runs[probe].uncertainty(edges[b]) / static_cast<double>(probes) : 0;
  }
  density.value.resize(shares.cols());
  density.standard_error.resize(shares.cols());
  for (Index b = 0; b < shares.cols(); ++b) {
    const Estimate share = mean_of(shares.col(b), std::hypot(doubt[b], doubt[b + 1]));
    density.value[b] = share.value;
    density.standard_error[b] = share.standard_error;
  }
  return density;
}

FISHERFORM_DEFINE double Fisher::frobenius_norm() {
  using namespace detail;
  FisherOperator<double>& fisher = state_->fisher;
  const double largest = largest_entry(diagonal());
  if (largest == 0) return 0;
  const double scale = std::ldexp(1.0, -std::ilogb(largest));  // keeps squares in range, exactly
  const Vector<double> free = free_flags(fisher.layout());
  const double by_columns = square(static_cast<double>(size())) * (EntryColumns::entry_cost(fisher) + 20) / 2;
  const double pairs =
      square(static_cast<double>(fisher.layout().units() * static_cast<Index>(fisher.components().size())));
  const double by_pairs = PairNorms::applies(fisher, free)
                              ? pairs * (5000 + 100 * static_cast<double>(fisher.layout().width()))
                              : cannot;
  if (const double limit = std::min(by_columns, by_pairs); limit > SolverChoice::trifle) {
    if (const auto exact = state_->choice.exact({Job::eigenvalues, {}, size()}, limit))
      return exact->values.stableNorm();
  }
  return std::sqrt(by_pairs < by_columns ? PairNorms(fisher, free).squared_norm(scale)
                                         : squared_norm_by_columns(fisher, scale)) /
         scale;
}

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
