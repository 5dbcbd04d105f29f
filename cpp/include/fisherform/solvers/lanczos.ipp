// A few of the largest eigenpairs from products alone, where the host offers Lanczos's method.
#pragma once

#include "list.hpp"

namespace fisherform::detail {

class LanczosSolver final : public Solver {
 public:
  explicit LanczosSolver(const Problem<double>& problem) : problem_(problem) {}

  double cost(const Request& request) const override {
    constexpr Index least_size = 500;
    const Index size = problem_.fisher.size();
    if (request.job != Job::eigenpairs || problem_.services.largest_eigenpairs == nullptr ||
        size <= std::max(least_size, 10 * request.count) || request.options.digits > double_digits) {
      return cannot;
    }
    const auto count = static_cast<double>(request.count);
    return (100 + 10 * count) * (product_cost(problem_.fisher) + 20 * count * static_cast<double>(size));
  }

  Answer apply(const Request& request) override {
    const Index size = problem_.fisher.size();
    Vector<double> values(request.count);
    Eigen::MatrixXd vectors(size, request.count);
    FreeProduct product;
    problem_.services.largest_eigenpairs(
        [&](const double* v, double* out) {
          product(problem_.fisher, Eigen::Map<const Vector<double>>(v, size),
                  Eigen::Map<Vector<double>>(out, size));
        },
        size, free_diagonal(problem_.fisher).sum(), request.count, values.data(), vectors.data());
    Answer answer = spectrum_answer(request, size, values, problem_.fisher.entry_error());
    answer.columns = std::move(vectors);
    return answer;
  }

 private:
  Problem<double> problem_;
};

FISHERFORM_DEFINE std::unique_ptr<Solver> lanczos_solver(const Problem<double>& problem) {
  return std::make_unique<LanczosSolver>(problem);
}

}  // namespace fisherform::detail
