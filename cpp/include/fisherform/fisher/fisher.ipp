#pragma once

#include "access.hpp"
#include "state.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

inline void require_vectors(const char* name, const Columns& vectors, Index size) {
  require_length(name, vectors.rows(), size, "free parameter");
  require_finite(name, vectors);
}

inline void require_digits(int digits) {
  constexpr int most = 100;
  if (digits < 0 || digits > most)
    reject("digits must be at most ", most, " and not negative, but is ", digits);
}

inline void require_settings(double damping, int digits) {
  require_non_negative("damping", damping);
  require_digits(digits);
}

FISHERFORM_DEFINE void FisherAccess::use(Fisher& fisher, const Services& services) {
  fisher.state_->choice.use(services);
}

FISHERFORM_DEFINE Index FisherAccess::nullity(Fisher& fisher) {
  return fisher.state_->choice.degeneracy().nullity();
}

FISHERFORM_DEFINE Doubt FisherAccess::doubt(const Fisher& fisher) {
  const SolverChoice& choice = fisher.state_->choice;
  const auto [rounding, floor, distortion] = choice.error();
  const char* const cause = choice.limited_by_activation() || distortion > std::max(rounding, floor)
                                ? "distortion"
                            : floor > rounding ? "floor"
                                               : "rounding";
  return {cause, choice.digits(), choice.more_digits_would_help()};
}

FISHERFORM_DEFINE bool FisherAccess::improve_dense(Fisher& fisher, StridedMap<double> matrix, int digits) {
  return fisher.state_->choice.improve_dense(matrix, digits).total() <= six_digits;
}

FISHERFORM_DEFINE bool FisherAccess::improve_diagonal(Fisher& fisher, Vector<double>& diagonal, int digits) {
  return fisher.state_->choice.improve_diagonal(diagonal, digits).total() <= six_digits;
}

FISHERFORM_DEFINE Computed<Eigenpairs> FisherAccess::eigenpairs(Fisher& fisher, Index count, int digits) {
  require_digits(digits);
  Answer answer = fisher.state_->choice.spectrum(Job::eigenpairs, count, digits);
  return {{std::move(answer.values), std::move(answer.columns)}, answer.error.total() <= six_digits};
}

FISHERFORM_DEFINE std::optional<Vector<double>> FisherAccess::direction(Fisher& fisher, const VectorView& g,
                                                                        double damping, bool candidate) {
  require_vectors("g", g, fisher.size());
  require_non_negative("damping", damping);
  return fisher.state_->choice.direction(g, damping, candidate);
}

}  // namespace detail

FISHERFORM_DEFINE Fisher::Fisher(const Network& network, Inputs inputs, Mask free)
    : state_(std::make_unique<detail::FisherState>(network, std::move(inputs), std::move(free))) {}
FISHERFORM_DEFINE Fisher::Fisher(Fisher&&) noexcept = default;
FISHERFORM_DEFINE Fisher& Fisher::operator=(Fisher&&) noexcept = default;
FISHERFORM_DEFINE Fisher::~Fisher() = default;

FISHERFORM_DEFINE void Fisher::use(const ExtendedPrecision& extended) { state_->choice.use(extended); }

FISHERFORM_DEFINE void Fisher::update(const VectorView& theta) {
  detail::require_parameters(state_->fisher.shape(), theta);
  state_->fisher.update(theta);
  state_->choice.forget();
}

FISHERFORM_DEFINE Index Fisher::size() const { return state_->fisher.size(); }

FISHERFORM_DEFINE void Fisher::fill(double* out, Index stride) {
  state_->fisher.fill({out, size(), size(), Eigen::OuterStride<>(stride)});
}

FISHERFORM_DEFINE Matrix<double> Fisher::dense() { return state_->fisher.dense(); }

FISHERFORM_DEFINE Matrix<double> Fisher::block(Index i, Index j) const {
  const detail::Weights<double>& weights = state_->fisher.weights();
  Shape shape = weights.shape();
  if (std::min(i, j) < 0 || std::max(i, j) >= shape.units) {
    detail::reject("block (", i, ", ", j, ") is out of range for ", shape.units, " hidden units");
  }
  const Index n = shape.inputs;
  shape.units = i == j ? 1 : 2;
  shape.output_bias = false;
  detail::Weights<double> pair(shape, weights.activation, Vector<double>::Zero(shape.parameters()));
  for (Index unit = 0; unit < shape.units; ++unit) {
    const Index source = unit == 0 ? std::min(i, j) : std::max(i, j);
    pair.layout.first(pair.augmented).row(unit) = weights.first().row(source);
    pair.layout.second(pair.augmented).col(unit) = weights.second().col(source);
  }
  return detail::FisherOperator<double>(std::move(pair), state_->fisher.inputs())
      .dense()
      .block(i > j ? n : 0, i < j ? n : 0, n, n);
}

FISHERFORM_DEFINE void Fisher::apply(const VectorView& v, Eigen::Ref<Vector<double>> out) {
  detail::require_vectors("v", v, size());
  detail::require_length("out", out.size(), size(), "free parameter");
  detail::require_storage("out", out);
  state_->product(state_->fisher, v, out);
  if (!out.allFinite()) detail::reject("v is too large: the product overflows");
}

FISHERFORM_DEFINE Vector<double> Fisher::operator*(const VectorView& v) {
  Vector<double> out(size());
  apply(v, out);
  return out;
}

FISHERFORM_DEFINE Vector<double> Fisher::diagonal() const { return detail::free_diagonal(state_->fisher); }

FISHERFORM_DEFINE double Fisher::trace() const { return diagonal().sum(); }

FISHERFORM_DEFINE Solution Fisher::solve(const Eigen::Ref<const Eigen::MatrixXd>& g,
                                         const SolveOptions& options) {
  detail::require_vectors("g", g, size());
  detail::require_settings(options.damping, options.digits);
  detail::require_positive("rtol", options.rtol);
  if (options.max_iterations < 1)
    detail::reject("max_iterations must be at least 1, not ", options.max_iterations);
  return state_->choice.solve(g, options);
}

FISHERFORM_DEFINE SolveDetails Fisher::solve_details() const { return state_->choice.details(); }

FISHERFORM_DEFINE Computed<Eigen::MatrixXd> Fisher::inverse(double damping, int digits) {
  detail::require_dense_fits(size(), 2 * sizeof(double));
  detail::require_settings(damping, digits);
  detail::Answer answer = state_->choice.inverse(damping, digits);
  return {std::move(answer.columns), answer.error.total() <= detail::four_digits};
}

FISHERFORM_DEFINE Computed<double> Fisher::logdet(double damping, int digits) {
  detail::require_settings(damping, digits);
  if (damping == 0 && state_->choice.degeneracy().nullity() > 0)
    return {-std::numeric_limits<double>::infinity(), true};
  return pseudo_logdet(damping, digits);
}

FISHERFORM_DEFINE Computed<double> Fisher::pseudo_logdet(double damping, int digits) {
  detail::require_settings(damping, digits);
  const detail::Answer answer = state_->choice.logdet(damping, digits);
  return {answer.logdet, answer.error.total() <= detail::six_digits};
}

FISHERFORM_DEFINE Computed<Vector<double>> Fisher::eigenvalues(int digits) {
  detail::require_digits(digits);
  detail::Answer answer = state_->choice.spectrum(detail::Job::eigenvalues, size(), digits);
  return {std::move(answer.values), answer.error.total() <= detail::six_digits};
}

FISHERFORM_DEFINE Computed<double> Fisher::rcond(int digits) {
  detail::require_digits(digits);
  const Index skipped = state_->choice.scalings().count();
  if (state_->choice.singular() || skipped == size()) return {0, true};
  const auto [values, resolved] = eigenvalues(digits);
  const double least = values[skipped];
  return {least > 0 ? least / values[size() - 1] : 0, resolved && least > 0};
}

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
