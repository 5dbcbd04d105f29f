// An activation is its pointwise formula, and its expansion φ(z) = Σ weight·erf(z/(λ√2)).
#pragma once

#include <array>

#include "../model/network.hpp"
#include "../support/simd_math.hpp"

namespace fisherform::detail {

struct ScaleNode {
  double inverse_scale, weight;  // 1/λ and its share
};

inline constexpr std::array<ScaleNode, 1> erf_nodes{{{1.0, 1.0}}};

/// tanh z = ∫ φ(z/λ) dK(λ), with K the Kolmogorov distribution. This is the 18-point Gauss rule of K
/// in log λ. It is within 2e-12 of tanh, and 2e-11 of its slope, for every z.
inline constexpr std::array<ScaleNode, 18> tanh_nodes{{
    {4.3632115641101095, 5.309213801312462e-09},
    {3.7375347551245133, 1.5144194146442517e-06},
    {3.2328555518483846, 7.272388386252739e-05},
    {2.7972484922883916, 0.0012033567634089544},
    {2.4123003794106515, 0.009261903870374533},
    {2.069709457514874, 0.03926450456030364},
    {1.7654125611639575, 0.10254675788099907},
    {1.4973060884501057, 0.179027165700165},
    {1.2640694494912246, 0.22210496669144184},
    {1.0644216907057027, 0.2040294220346118},
    {0.8965332437455023, 0.14063312246300036},
    {0.7574830523603436, 0.0709900311675959},
    {0.6432306423062435, 0.024713892424058935},
    {0.5493275222287108, 0.005438152835157144},
    {0.4715818382289648, 0.0006724026929212352},
    {0.4062691848870254, 3.927447818207091e-05},
    {0.34995720985593354, 8.000545147401968e-07},
    {0.2985485262069063, 2.7707738163611986e-09},
}};

struct ScaleRule {
  const ScaleNode* nodes;
  Index size;

  explicit ScaleRule(Activation activation)
      : nodes(activation == Activation::erf ? erf_nodes.data() : tanh_nodes.data()),
        size(static_cast<Index>(activation == Activation::erf ? erf_nodes.size() : tanh_nodes.size())) {}
  double scale_squared(Index node) const { return 1 / square(nodes[node].inverse_scale); }
};

/// The input of the unit that stands for the output biases: φ is 1 there, and its derivatives are 0,
/// in every precision.
inline constexpr double saturated_input = 1e3;

template <class V>
struct Response {
  V value, slope, curvature;  // φ, φ′ and φ″
};

template <class T>
FISHERFORM_INLINE Response<Pack<T>> respond(Activation activation, const Pack<T>& h) {
  using V = Pack<T>;
  if (activation == Activation::erf) {
    const V slope = root<T>(2 / pi<T>()) * exponential(V(-0.5 * h * h));
    return {erf_unit(h), slope, -h * slope};
  }
  const V value = hyperbolic_tangent(h);
  const V e = exponential(V(-2.0 * magnitude(h)));
  const V slope = 4.0 * e / square<V>(1.0 + e);  // 1 − tanh² would cancel in a saturated unit
  return {value, slope, -2.0 * value * slope};
}

}  // namespace fisherform::detail
