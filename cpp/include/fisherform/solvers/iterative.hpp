// What conjugate gradients ask of a preconditioner, and what they cost.
#pragma once

#include "../moments/tiles.hpp"
#include "solver.hpp"

namespace fisherform::detail {

class DampedProduct;

/// An approximation of (F + damping·I)⁻¹, on augmented vectors that are zero where a parameter is frozen.
class Preconditioner {
 public:
  Preconditioner() = default;
  Preconditioner(const Preconditioner&) = delete;
  Preconditioner& operator=(const Preconditioner&) = delete;
  virtual ~Preconditioner() = default;

  virtual void precondition(const Vector<double>& residual, Vector<double>& z) = 0;
  /// It may work in rotated coordinates. Then it has the product in those, and turns vectors there and back.
  virtual const DampedProduct* own_product() const { return nullptr; }
  virtual void turn(Vector<double>& /*v*/, bool /*back*/) const {}
  /// May move x, before an iteration starts from it. True if it did.
  virtual bool start(const Vector<double>& /*residual*/, Vector<double>& /*x*/) { return false; }
};

/// out = (F + damping·I)·v, on the same vectors.
class DampedProduct {
 public:
  DampedProduct(FisherOperator<double>& fisher, double damping)
      : fisher_(fisher), damping_(damping), free_(free_flags(fisher.layout())) {}

  const Vector<double>& free() const { return free_; }

  void operator()(const Vector<double>& v, Vector<double>& out,
                  Projection projection = Projection::none) const {
    fisher_.apply(v, out, projection);
    out = (out + damping_ * v).cwiseProduct(free_);
  }

 private:
  FisherOperator<double>& fisher_;
  double damping_;
  Vector<double> free_;
};

/// Of one product among many. Dear moments are fetched from a table, as long as there is room for one.
inline double sustained_product_cost(FisherOperator<double>& fisher) {
  double cost = fisher.samples() != nullptr ? product_cost(fisher) : 0;
  const double pairs = square(static_cast<double>(fisher.layout().units()));
  for (const auto& moments : fisher.components()) {
    const bool tabulated = moments.table_bytes() * static_cast<double>(fisher.components().size()) <= 2e9;
    const double computing = pair_time(moments.units(), moments.units()) / multiply_add_time<double>;
    cost += product_cost(fisher) + pairs * (moments.cheap() ? 120 : tabulated ? 250 : computing);
  }
  return cost;
}

inline double digits_of(double rtol) { return std::clamp(-std::log10(rtol), 1.0, 16.0); }

/// The classical bound for a condition number, and the products that check the result.
inline double iterations_for(double condition, double rtol) {
  return 2 + std::log(2 / std::min(rtol, 0.5)) / std::log1p(2 / (std::sqrt(condition + 1e-9) - 1));
}

/// Answers a request to solve. If that takes far more than the `expected` iterations, and more than the
/// request's budget allows at `cost` each, it is cut short.
Answer iterate(const Problem<double>& problem, const Request& request, Preconditioner& preconditioner,
               double expected, double cost);

}  // namespace fisherform::detail
