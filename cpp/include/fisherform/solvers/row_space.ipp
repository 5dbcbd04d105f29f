// A data set with fewer rows than parameters. F = L·Lᵀ, where column (p, t) of L is ∇f_p(x_t)/√rows, and
// L is never formed: moments/row_products.hpp has LᵀL.
#pragma once

#include "../moments/row_products.hpp"
#include "gram_factor.hpp"
#include "list.hpp"

namespace fisherform::detail {

class RowFactor final : public GramFactor {
 public:
  explicit RowFactor(const FisherOperator<double>& fisher)
      : GramFactor(fisher.layout()),
        weights_(fisher.weights()),
        responses_(weights_, *fisher.samples()),
        rows_(responses_.x.rows()),
        free_(free_flags(fisher.layout())) {
    const Stage stage("kernel of the rows");
    Matrix<double> gram = row_products(weights_, responses_, responses_, free_);
    gram /= static_cast<double>(rows_);
    set_gram(std::move(gram));
  }

 private:
  Matrix<double> sweep(const Matrix<double>& Y, MatrixRef<double> X, Sweep kind) override {
    const double scale = 1 / std::sqrt(static_cast<double>(rows_));
    const Index outputs = weights_.shape().outputs;
    Matrix<double> projected(X.rows(), rank());
    const double time = static_cast<double>(X.size() * rows_) / 8;
    parallel_for(X.rows(), threads_for(time), [&](Index row, int) {
      Vector<double> v = X.row(row);
      if (kind != Sweep::project) {
        Matrix<double> signal(rows_, outputs);
        for (Index at = 0; at < rank(); ++at) signal(at % rows_, at / rows_) = scale * Y(row, at);
        responses_.backpropagate(weights_, signal, v);
        v.array() *= free_.array();
        X.row(row) = v;
      }
      if (kind != Sweep::project && kind != Sweep::both) return;
      const Matrix<double> change = responses_.derivative(weights_, v);
      for (Index at = 0; at < rank(); ++at) projected(row, at) = scale * change(at % rows_, at / rows_);
    });
    return projected;
  }

  const Weights<double>& weights_;
  Responses<double> responses_;
  Index rows_;
  Vector<double> free_;
};

class RowSpaceSolver final : public Solver {
 public:
  explicit RowSpaceSolver(const Problem<double>& problem) : Solver(Method::row_space), problem_(problem) {}

  double cost(const Request& request) const override {
    constexpr double always_dense = 200;  // where the dense matrix can take more digits
    const FisherOperator<double>& fisher = problem_.fisher;
    const double rows = sample_count(fisher.inputs()), size = static_cast<double>(fisher.size());
    const double rank = rows * static_cast<double>(fisher.shape().outputs);
    const bool asked = request.options.method == Method::row_space;
    if (rows == 0 || request.job == Job::inverse || rank > size || (!asked && size <= always_dense) ||
        !(request.spectral() || request.options.damping > 0)) {
      return cannot;
    }
    const auto k = static_cast<double>(fisher.layout().units());
    if (request.options.digits > double_digits || (!factor_ && !fits_in_memory(bytes()))) return last_resort;
    const double depth = fisher.layout().masked() ? size : k + static_cast<double>(fisher.layout().width());
    double total = factor_ ? 0 : rank * rank * (2 * depth + 100) + 500 * rows * k;
    if (request.job == Job::solve || request.job == Job::eigenpairs)
      total += static_cast<double>(request.count) * (2 * product_cost(fisher) + 4 * rank * rank);
    if (request.spectral()) return total + GramFactor::spectrum_cost(request, rank, size);
    return total + (factor_ && factor_->damped_by(request.options.damping) ? 0 : rank * rank * rank / 6);
  }

  std::optional<ResultError> set_up(const Request& request) override {
    FisherOperator<double>& fisher = problem_.fisher;
    if (!factor_) {
      const Index rank = fisher.samples()->rows() * fisher.shape().outputs;
      require_memory(
          "the kernel of the data set's rows", rank, rank, bytes() / square(static_cast<double>(rank)),
          "use fewer rows, or solve, eigh, estimate_logdet and spectral_density, which need no kernel");
      entries_ = fisher.entry_error();
      factor_.emplace(fisher);
    }
    if (request.spectral()) return ResultError{};
    factor_->damp(request.options.damping);
    error_ = factor_->error(entries_.growth);
    error_.distortion = 2 * std::sqrt(largest_entry(entries_.distortion) / request.options.damping);
    // H adds up parameters of all sizes, so it loses the small ones, which a dense factor keeps apart.
    constexpr double affordable = 1e12;
    if (error_.rounding > (request.job == Job::solve ? four_digits : six_digits) &&
        request.budget < affordable)
      return {};
    return error_;
  }

  Answer apply(const Request& request) override {
    if (request.spectral()) return factor_->spectrum(request, entries_, problem_.services);
    const double damping = request.options.damping;
    Answer answer;
    answer.error = error_;
    answer.norm = factor_->norm() + damping;
    answer.logdet = factor_->logdet();
    if (request.job != Job::solve) return answer;
    answer.columns = factor_->solve(*request.g, 1e-9);
    // Rounding moves some of g into the null space of F, where only the damping opposes it.
    for (Index column = 0; column < request.count; ++column) {
      const double noise = epsilon<double>() * request.g->col(column).cwiseAbs().maxCoeff() / damping;
      if (noise == 0) continue;
      const double share = noise / answer.columns.col(column).cwiseAbs().maxCoeff();
      answer.error.rounding = std::max(answer.error.rounding, share);
    }
    return answer;
  }

 private:
  double bytes() const {
    const double rows = sample_count(problem_.fisher.inputs());
    const double rank = rows * static_cast<double>(problem_.fisher.shape().outputs);
    return sizeof(double) *
           (3 * rank * rank + (6 * rows + rank) * static_cast<double>(problem_.fisher.layout().units()));
  }

  Problem<double> problem_;
  std::optional<RowFactor> factor_;
  EntryError<double> entries_;
  ResultError error_;
};

FISHERFORM_DEFINE std::unique_ptr<Solver> row_space_solver(const Problem<double>& problem) {
  return std::make_unique<RowSpaceSolver>(problem);
}

}  // namespace fisherform::detail
