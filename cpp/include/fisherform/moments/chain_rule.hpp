// The network's Jacobian, which factors as ∂f_p(x)/∂θ_u = feature_u(x)·route(p, u):
//   the weight from input a to unit i    feature φ′(h_i)·x_a    route w_pi
//   the weight from unit i to output q   feature φ(h_i)         route 1 if p = q, and otherwise 0
#pragma once

#include "../model/layout.hpp"

namespace fisherform::detail {

/// Calls put(u, feature_u) for each position u in theta. x(a), value(i) and slope(i) give x_a, φ(h_i) and
/// φ′(h_i) in Layout's augmented form: for one sample, or as packs for several.
template <class X, class Value, class Slope, class Put>
void for_each_feature(const Layout& layout, const X& x, const Value& value, const Slope& slope,
                      const Put& put) {
  const Index units = layout.shape().units, width = layout.width(), outputs = layout.shape().outputs;
  for (Index i = 0; i < layout.units(); ++i) {
    const auto own_value = value(i);
    for (Index p = 0; p < outputs; ++p) put(layout.second_position(p, i), own_value);
    if (i == units) break;
    const auto own_slope = slope(i);
    for (Index a = 0; a < width; ++a) put(layout.first_position(i, a), own_slope * x(a));
  }
}

/// Sets route(p, ·) for every position in theta, given output p's row of the augmented second layer.
template <class T>
void fill_route(const Layout& layout, Index p, const T* w, T* route) {
  std::fill_n(route, layout.shape().parameters(), T(0));
  for (Index i = 0; i < layout.units(); ++i) {
    route[layout.second_position(p, i)] = 1;
    for (Index a = 0; i < layout.shape().units && a < layout.width(); ++a)
      route[layout.first_position(i, a)] = w[i];
  }
}

}  // namespace fisherform::detail
