// F = E[Σ_p ∇f_p ∇f_pᵀ] of one network under one input distribution: the public operator.
#pragma once

#include "../operator/degeneracy.hpp"
#include "../solvers/conjugate_gradient.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {

enum class Method { automatic, cholesky, conjugate_gradient };

/// `digits` is the most precision that a calculation may use, up to 100. Zero allows all of it for up
/// to 200 free parameters, and only double above that.
struct SolveOptions {
  double damping = 0;
  double rtol = 1e-10;
  Method method = Method::automatic;
  Index max_iterations = 2000;
  int digits = 0;
};

struct Solution {
  Eigen::MatrixXd x;  ///< one column for each right-hand side
  Method method = Method::cholesky;
  Index iterations = 0;  ///< the most that any right-hand side took
  bool resolved = true;  ///< false if rounding may have left a direct solve fewer than four digits
};

/// `resolved` is false if rounding may have left fewer than six digits.
template <class Value>
struct Computed {
  Value value;
  bool resolved;
};

namespace detail {
struct FisherAccess;
}

/// Keeps work arrays and factors between calls, so one object serves one thread at a time. Vectors and
/// matrices run over the free parameters; theta is always whole.
class Fisher {
 public:
  Fisher(const Network& network, Inputs inputs, Mask free = {})
      : operator_(detail::weights_of(network), std::move(inputs), std::move(free)) {
    operator_.reserve_for_updates();
  }

  /// Lets spectra, log-determinants and solves move beyond double. The table must outlive this object.
  void use(const ExtendedPrecision& extended) {
    extended_ = &extended;
    factor_.reset();
  }

  /// Takes new weights and reuses all storage. After an exception the old weights stay.
  void update(const VectorView& theta) {
    detail::require_parameters(operator_.shape(), theta);
    operator_.update(theta);
    degeneracy_.reset();
    factor_.reset();
    iterative_.reset();
  }

  Index size() const { return operator_.size(); }

  /// Fills any row- or column-major matrix or block of the right size.
  template <class Derived>
  void dense(Eigen::MatrixBase<Derived>& out) {
    if (out.rows() != size() || out.cols() != size() || out.derived().innerStride() != 1) {
      detail::reject("out must be ", size(), " x ", size(), " with contiguous rows or columns, but is ",
                     out.rows(), " x ", out.cols());
    }
    detail::require_storage("out", out);
    operator_.fill({out.derived().data(), size(), size(), Eigen::OuterStride<>(out.derived().outerStride())});
  }
  template <class Derived>
  void dense(Eigen::MatrixBase<Derived>&& out) {
    dense(out);
  }
  Matrix<double> dense() { return operator_.dense(); }

  /// F[J_i, J_j], whatever the mask.
  Matrix<double> block(Index i, Index j) const {
    Shape shape = operator_.shape();
    if (std::min(i, j) < 0 || std::max(i, j) >= shape.units) {
      detail::reject("block (", i, ", ", j, ") is out of range for ", shape.units, " hidden units");
    }
    const Index n = shape.inputs;
    shape.units = i == j ? 1 : 2;
    shape.output_bias = false;
    detail::Weights<double> pair(shape, operator_.weights().activation,
                                 Vector<double>::Zero(shape.parameters()));
    for (Index unit = 0; unit < shape.units; ++unit) {
      const Index source = unit == 0 ? std::min(i, j) : std::max(i, j);
      pair.layout.first(pair.augmented).row(unit) = operator_.weights().first().row(source);
      pair.layout.second(pair.augmented).col(unit) = operator_.weights().second().col(source);
    }
    return detail::FisherOperator<double>(std::move(pair), operator_.inputs())
        .dense()
        .block(i > j ? n : 0, i < j ? n : 0, n, n);
  }

  /// out = F·v, without forming F. The two may be the same vector.
  void apply(const VectorView& v, Eigen::Ref<Vector<double>> out) {
    require_vectors("v", v);
    detail::require_length("out", out.size(), size(), "free parameter");
    detail::require_storage("out", out);
    operator_.layout().scatter(v, augmented_);
    operator_.apply(augmented_, image_);
    operator_.layout().gather(image_, out);
    if (!out.allFinite()) detail::reject("v is too large: the product overflows");
  }
  Vector<double> operator*(const VectorView& v) {
    Vector<double> out(size());
    apply(v, out);
    return out;
  }

  Vector<double> diagonal() const {
    Vector<double> out(size());
    operator_.layout().gather(operator_.diagonal(), out);
    return out;
  }
  double trace() const { return diagonal().sum(); }

  /// Solves (F + damping·I)·x = g for each column of g. Conjugate gradients meet rtol on the residual
  /// ‖g − A·x‖/‖g‖, and Cholesky on the backward error ‖g − A·x‖/(‖A‖‖x‖ + ‖g‖); otherwise it throws
  /// ConvergenceError. Throws SingularFisherError if F is singular by structure and there is no damping.
  Solution solve(const Eigen::Ref<const Eigen::MatrixXd>& g, const SolveOptions& options = {}) {
    require_vectors("g", g);
    require_solvable(options);
    const bool direct_allowed = options.method != Method::conjugate_gradient && direct_affordable();
    const Index budget = direct_allowed ? iterations_worth_a_factor(g.cols()) : options.max_iterations;
    constexpr Index typical_iterations = 100;
    if (options.method == Method::cholesky ||
        (direct_allowed &&
         (budget < typical_iterations || options.digits > double_digits || factored(options)))) {
      return solve_directly(g, options);
    }
    try {
      return solve_iteratively(g, options, std::min(budget, options.max_iterations));
    } catch (const ConvergenceError&) {
      if (!direct_allowed) throw;
    }
    return solve_directly(g, options);
  }

  /// (F + damping·I)⁻¹, exactly symmetric.
  Computed<Eigen::MatrixXd> inverse(double damping = 0, int digits = 0) {
    detail::require_dense_fits(size(), 2 * sizeof(double));
    SolveOptions options;
    options.damping = damping;
    options.digits = digits;
    require_solvable(options);
    Eigen::MatrixXd result = Eigen::MatrixXd::Identity(size(), size());
    const bool resolved = substitute(result, options);
    detail::mirror_lower<double>(result.transpose());
    return {std::move(result), resolved};
  }

  /// log|F + damping·I|: −∞ if F is singular by structure and there is no damping.
  Computed<double> logdet(double damping = 0, int digits = 0) {
    detail::require_non_negative("damping", damping);
    require_digits(digits);
    if (damping == 0 && degeneracy().nullity() > 0) return {-std::numeric_limits<double>::infinity(), true};
    detail::PlainLogdet result{};
    const double error = with_enough_digits(digits, [&](const detail::WorkingPrecision* rung, bool last) {
      result = rung != nullptr ? rung->logdet(plain(), damping, last)
                               : detail::logdet_of(operator_, damping, last);
      return result.error;
    });
    return {result.value, error <= six_digits};
  }

  /// Ascending, and never negative. Those that are zero by structure are exactly zero.
  Computed<Vector<double>> eigenvalues(int digits = 0) {
    const detail::PlainSpectrum result = spectrum(size(), false, digits);
    return {Eigen::Map<const Vector<double>>(result.values.data(), size()), result.error <= six_digits};
  }

  /// λmin/λmax: 0 if F is singular by structure.
  Computed<double> rcond(int digits = 0) {
    require_digits(digits);
    if (degeneracy().nullity() > 0) return {0, true};
    const auto [values, resolved] = eigenvalues(digits);
    return {values[0] > 0 ? values[0] / values[size() - 1] : 0, resolved && values[0] > 0};
  }

 private:
  friend struct detail::FisherAccess;
  static constexpr int double_digits = 16, most_digits = 100;
  static constexpr Index automatic_extension = 200;
  static constexpr double six_digits = 1e-6, four_digits = 1e-4;

  template <class Vectors>
  void require_vectors(const char* name, const Vectors& vectors) const {
    detail::require_length(name, vectors.rows(), size(), "free parameter");
    detail::require_finite(name, vectors);
  }

  static void require_digits(int digits) {
    if (digits < 0 || digits > most_digits)
      detail::reject("digits must be at most ", most_digits, " and not negative, but is ", digits);
  }

  void require_solvable(const SolveOptions& options) {
    detail::require_non_negative("damping", options.damping);
    detail::require_positive("rtol", options.rtol);
    require_digits(options.digits);
    if (options.max_iterations < 1)
      detail::reject("max_iterations must be at least 1, not ", options.max_iterations);
    if (options.damping == 0 && degeneracy().nullity() > 0) {
      throw SingularFisherError("the Fisher matrix is singular: " + degeneracy().causes() +
                                ". Pass a positive damping, or freeze the redundant parameters with free");
    }
  }

  const detail::Degeneracy& degeneracy() {
    if (!degeneracy_) degeneracy_.emplace(operator_.weights(), operator_.layout(), operator_.inputs());
    return *degeneracy_;
  }

  detail::PlainProblem plain() const {
    return {operator_.weights(), operator_.inputs(), operator_.layout().free()};
  }

  /// Calls attempt(precision, is_the_last) from double (null) upwards, until the error that it returns
  /// is safely small or no more digits are allowed. Returns the last error.
  template <class Attempt>
  double with_enough_digits(int digits, const Attempt& attempt) const {
    if (digits == 0) digits = size() <= automatic_extension ? most_digits : double_digits;
    // In the worst case, one input and frozen output weights, the growth counts twice.
    const double safe = six_digits / (4 * operator_.rounding_growth());
    const std::size_t rungs = extended_ != nullptr ? extended_->rungs_.size() : 0;
    const detail::WorkingPrecision* rung = nullptr;
    for (std::size_t next = 0;; rung = &extended_->rungs_[next++]) {
      const bool last = next == rungs || digits <= (rung != nullptr ? rung->digits : double_digits);
      const double error = attempt(rung, last);
      if (last || error <= safe) return error;
    }
  }

  detail::PlainSpectrum spectrum(Index count, bool vectors, int digits) {
    require_digits(digits);
    const detail::SpectrumRequest request{count, degeneracy().nullity(), vectors};
    detail::PlainSpectrum result{};
    with_enough_digits(digits, [&](const detail::WorkingPrecision* rung, bool) {
      result = rung != nullptr ? rung->spectrum(plain(), request)
                               : detail::spectrum_of(operator_, request, eigen_solver_);
      return result.error;
    });
    return result;
  }

  bool direct_affordable() const {
    constexpr Index largest = 16000;
    return size() <= largest &&
           detail::fits_in_memory(2.0 * sizeof(double) * static_cast<double>(size() * size()));
  }

  /// How many iterations for each right-hand side cost as much as a dense factor. Small systems get
  /// none, since only a factor can move to extended precision.
  Index iterations_worth_a_factor(Index right_hand_sides) const {
    if (size() <= automatic_extension) return 0;
    const auto k = static_cast<double>(operator_.layout().units()),
               n = static_cast<double>(operator_.layout().width());
    const auto p = static_cast<double>(size());
    const auto samples =
        static_cast<double>(operator_.samples() != nullptr ? operator_.samples()->rows() : 0);
    const double factor = p * p * (p / 6 + samples / 2 + 20);
    const double iteration = 8 * k * (k * (n + 20) + n * n) + 6 * samples * k * (n + 20) + 5e5;
    return static_cast<Index>(factor / iteration / static_cast<double>(std::max<Index>(right_hand_sides, 1)));
  }

  bool factored(const SolveOptions& options) const {
    return factor_ && factor_damping_ == options.damping && factor_digits_ == options.digits;
  }

  /// Replaces each column by its solution, and says whether that is resolved.
  bool substitute(Eigen::MatrixXd& columns, const SolveOptions& options) {
    if (!factored(options)) {
      factor_.reset();
      std::unique_ptr<detail::Factorization> factor;
      with_enough_digits(options.digits, [&](const detail::WorkingPrecision* rung, bool last) {
        factor = rung != nullptr ? rung->factor(plain(), options.damping, last)
                                 : detail::factor_fisher(operator_, options.damping, last);
        return factor->error;
      });
      factor_ = std::move(factor);
      factor_damping_ = options.damping;
      factor_digits_ = options.digits;
    }
    factor_->solve(columns.data(), columns.cols());
    if (!columns.allFinite()) {
      throw SingularFisherError(
          "the Fisher matrix is so close to singular that the solution overflows. Pass a larger damping");
    }
    return factor_->error <= four_digits;
  }

  Solution solve_directly(const Eigen::Ref<const Eigen::MatrixXd>& g, const SolveOptions& options) {
    Solution solution{g};
    solution.resolved = substitute(solution.x, options);
    const double guaranteed =
        10 * static_cast<double>(size()) * detail::epsilon<double>() * operator_.rounding_growth();
    if (options.rtol >= guaranteed && solution.resolved) return solution;
    double worst = 0;
    for (Index column = 0; column < g.cols(); ++column) {
      auto x = solution.x.col(column);
      const auto residual = [&]() -> Eigen::MatrixXd {
        return g.col(column) - *this * x - options.damping * x;
      };
      const auto backward_error = [&](const Eigen::MatrixXd& r) {
        return r.norm() == 0
                   ? 0
                   : r.col(0).blueNorm() / (factor_->norm * x.blueNorm() + g.col(column).blueNorm());
      };
      Eigen::MatrixXd correction = residual();
      if (backward_error(correction) <= options.rtol) continue;
      substitute(correction, options);
      x += correction;
      worst = std::max(worst, backward_error(residual()));
    }
    if (worst <= options.rtol) return solution;
    throw ConvergenceError(
        detail::text("the direct solve reached a backward error of ", worst, ", not rtol = ", options.rtol,
                     ", which is below rounding error. Pass a larger rtol"),
        std::move(solution.x), worst);
  }

  Solution solve_iteratively(const Eigen::Ref<const Eigen::MatrixXd>& g, const SolveOptions& options,
                             Index max_iterations) {
    if (!iterative_ || iterative_damping_ != options.damping) {
      iterative_.reset();
      iterative_ = std::make_unique<detail::ConjugateGradient>(operator_, options.damping);
      iterative_damping_ = options.damping;
    }
    Solution solution{Eigen::MatrixXd::Zero(size(), g.cols()), Method::conjugate_gradient};
    double worst = 0;
    for (Index column = 0; column < g.cols(); ++column) {
      const double largest = g.col(column).cwiseAbs().maxCoeff();
      if (largest == 0) continue;
      const double scale = std::ldexp(1.0, std::ilogb(largest));  // keeps squares in range, exactly
      operator_.layout().scatter(g.col(column) / scale, augmented_);
      const auto report = iterative_->solve(operator_, augmented_, options.rtol, max_iterations, image_);
      operator_.layout().gather(image_, solution.x.col(column));
      solution.x.col(column) *= scale;
      solution.iterations = std::max(solution.iterations, report.iterations);
      worst = std::max(worst, report.residual);
    }
    if (worst <= options.rtol) return solution;
    throw ConvergenceError(
        detail::text("conjugate gradients reached a residual of ", worst, " in ", solution.iterations,
                     " iterations, not rtol = ", options.rtol,
                     ". Pass a larger damping, rtol or max_iterations, or use the Cholesky method"),
        std::move(solution.x), worst);
  }

  detail::FisherOperator<double> operator_;
  const ExtendedPrecision* extended_ = nullptr;
  detail::EigenSolverHook eigen_solver_ = nullptr;
  std::optional<detail::Degeneracy> degeneracy_;
  std::unique_ptr<detail::Factorization> factor_;
  double factor_damping_ = 0;
  int factor_digits_ = 0;
  std::unique_ptr<detail::ConjugateGradient> iterative_;
  double iterative_damping_ = 0;
  Vector<double> augmented_, image_;
};

namespace detail {

/// What the Python package needs beyond the public interface.
struct FisherAccess {
  static void use(Fisher& fisher, EigenSolverHook solver) { fisher.eigen_solver_ = solver; }
  static Index nullity(Fisher& fisher) { return fisher.degeneracy().nullity(); }
  /// The largest eigenvalues with their vectors, from the dense matrix.
  static Computed<PlainSpectrum> eigenpairs(Fisher& fisher, Index count, int digits) {
    PlainSpectrum result = fisher.spectrum(count, true, digits);
    const bool resolved = result.error <= Fisher::six_digits;
    return {std::move(result), resolved};
  }
  /// Whether double resolves the eigenvalue `smallest` beside `largest`.
  static bool resolves(const Fisher& fisher, double smallest, double largest) {
    return eigenvalue_error(smallest, largest, fisher.operator_.rounding_growth()) <= Fisher::six_digits;
  }
};

}  // namespace detail
}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
