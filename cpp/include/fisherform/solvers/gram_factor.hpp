// F = L·Lᵀ for an L with few columns. Solves, the determinant and the spectrum then need only the small
// matrix H = LᵀL and products with L:
//   (F + λI)⁻¹ = (I − L·(H + λI)⁻¹·Lᵀ)/λ      |F + λI| = |H + λI|·λ^(size − rank)
#pragma once

#include "../support/progress.hpp"
#include "../support/random.hpp"
#include "cholesky.hpp"
#include "diagonalise.hpp"
#include "solver.hpp"

namespace fisherform::detail {

/// Adds A·Aᵀ, or AᵀA, to the lower triangle of `sum` and to some entries above it.
inline void add_gram(MatrixRef<double> sum, View<const double> A, Transposed which = Transposed::right) {
  constexpr Index most_depth = 2048;
  const bool by_row = which == Transposed::right;
  const Index size = sum.rows(), depth = by_row ? A.cols : A.rows;
  const Index tile = size > 768 ? 192 : size > 192 ? 96 : 48, tiles = blocks_of(size, tile);
  const Stage stage("Gram matrix");
  const int threads = threads_for(multiply_add_time<double> * static_cast<double>(sum.size() * depth) / 2);
  parallel_for(tiles, threads, [&](Index task, int) {
    const Index first = (tiles - 1 - task) * tile, height = std::min(tile, size - first);
    for (Index at = 0; at < depth; at += most_depth) {
      const auto part = [&](Index from, Index count) {
        const Index length = std::min(most_depth, depth - at);
        return by_row ? View<const double>{A[from] + at, count, length, A.stride}
                      : View<const double>{A[at] + from, length, count, A.stride};
      };
      stage.reach(square(tiles) - square(tiles - task), square(tiles));
      kernels<double>().add_product(view_of(sum.block(first, 0, height, first + height)), part(first, height),
                                    part(0, first + height), which, 1);
    }
  });
}

/// Vectors are augmented, zero where a parameter is frozen, and stored by row.
class GramFactor {
 public:
  explicit GramFactor(const Layout& layout) : layout_(layout) {}
  GramFactor(const GramFactor&) = delete;
  GramFactor& operator=(const GramFactor&) = delete;
  virtual ~GramFactor() = default;

  Index rank() const { return gram_.rows(); }
  bool damped_by(double damping) const { return factor_ && damping_ == damping; }

  /// Comes before a solve or logdet. The damping is positive.
  void damp(double damping) {
    if (damped_by(damping)) return;
    factor_.reset();
    factor_.emplace(gram_, damping, true);
    damping_ = damping;
  }

  /// That of (H + λI)⁻¹.
  ResultError error(double growth) const { return factor_->error({growth, {}, {}}); }
  /// A lower bound on ‖F‖.
  double norm() const { return factor_->norm() - damping_; }

  double logdet() const {
    return factor_->logdet() + static_cast<double>(layout_.size() - rank()) * std::log(damping_);
  }

  /// X ← (F + λI)⁻¹·X. The subtraction leaves an error of ε·g/λ, whose part in the range of L would swamp
  /// the residual. Each correction takes that part out again.
  void solve(MatrixRef<double> X, int corrections) {
    Matrix<double> total = Matrix<double>::Zero(X.rows(), rank()), projected = sweep({}, X, Sweep::project);
    for (int pass = 0; pass <= corrections; ++pass) {
      Matrix<double> step = damping_ * total - projected;
      factor_->solve(step.data(), step.rows());
      total -= step;
      projected = sweep(step, X, pass < corrections ? Sweep::both : pass > 0 ? Sweep::touch_up : Sweep::add);
    }
    X /= damping_;
  }

  /// The same for the right-hand sides of a request. A correction leaves about ε·‖F‖/λ of the error, so
  /// there are more of them if that is above `tolerable`.
  Eigen::MatrixXd solve(const Columns& g, double tolerable) {
    const int corrections = epsilon<double>() * gram_.trace() > tolerable * damping_ ? 3 : 1;
    Matrix<double> X(g.cols(), layout_.augmented_size());
    Vector<double> augmented;
    for (Index column = 0; column < g.cols(); ++column) {
      layout_.scatter(VectorView(g.col(column)), augmented);
      X.row(column) = augmented;
    }
    solve(X, corrections);
    return gathered(X);
  }

  /// The cost of `spectrum`, beside its one sweep.
  static double spectrum_cost(const Request& request, double rank, double size) {
    const auto count = static_cast<double>(request.count);
    return request.job == Job::eigenvalues ? 3 * rank * rank * rank
                                           : 6 * rank * rank * rank + 40 * count * count * size;
  }

  Answer spectrum(const Request& request, const EntryError<double>& entries, const Services& services) {
    const bool vectors = request.job == Job::eigenpairs;
    const Index count = request.count, found = std::min(count, rank());
    Matrix<double> axes = gram_;
    Vector<double> values = Vector<double>::Zero(count);
    values.tail(found) = diagonalise(axes, vectors, services).tail(found);
    Answer answer = spectrum_answer(request, layout_.size(), values, entries);
    if (!vectors) return answer;
    require_memory("the eigenvectors", layout_.size(), count, 3 * sizeof(double), "ask for fewer");
    Matrix<double> X = Matrix<double>::Zero(count, layout_.augmented_size());
    sweep(axes.bottomRows(found), X.bottomRows(found), Sweep::add);
    answer.columns = gathered(X);
    // Rounding tilts L·v towards the larger eigenvectors. Beyond the range of L any vector will do.
    Eigen::Map<Matrix<double>> rows(answer.columns.data(), count, layout_.size());
    Random random(0, 0);
    for (Index at = count - 1; at >= 0; --at) {
      check_interrupt();
      while (!orthonormalise(answer.columns.col(at), rows.bottomRows(count - 1 - at), 1e-8)) {
        for (Index u = 0; u < layout_.size(); ++u) rows(at, u) = random.symmetric();
      }
    }
    return answer;
  }

 protected:
  /// `touch_up` adds something so small that it needs only a few digits.
  enum class Sweep { project, add, both, touch_up };
  /// Adds Y·Lᵀ to X, and then returns X·L, or does the one of these that is asked for.
  virtual Matrix<double> sweep(const Matrix<double>& Y, MatrixRef<double> X, Sweep kind) = 0;

  /// Takes H from its lower triangle.
  void set_gram(Matrix<double> lower) {
    factor_.reset();
    mirror_lower<double>(lower);
    gram_ = std::move(lower);
  }

 private:
  Eigen::MatrixXd gathered(const Matrix<double>& X) const {
    Eigen::MatrixXd columns(layout_.size(), X.rows());
    for (Index at = 0; at < X.rows(); ++at) layout_.gather(Vector<double>(X.row(at)), columns.col(at));
    return columns;
  }

  const Layout& layout_;
  Matrix<double> gram_;
  std::optional<Cholesky<double>> factor_;
  double damping_ = 0;
};

}  // namespace fisherform::detail
