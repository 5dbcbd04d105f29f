// What several activations share.
#pragma once

#include "../support/simd_math.hpp"
#include "activation.hpp"

namespace fisherform::detail {

template <class V>
struct Response {
  V value, slope, curvature;  // φ, φ′ and φ″
};

/// z for z > 0, and otherwise ν·z: that is (1 + ν)·z/2 + (1 − ν)·|z|/2.
struct TwoLines {
  static ActivationData describe(double left_slope) {
    ActivationData data;
    data.parameters = {left_slope};
    data.slope = (1 + left_slope) / 2;
    data.nodes = {{0, {(1 - left_slope) / 2, 0, 0}}};
    data.reflection = left_slope == 1 ? Reflection{-1} : Reflection{1, 0, -2 * data.slope};
    data.homogeneity = 1;
    data.kinked = true;
    data.strip = 0;
    return data;
  }

  /// At the kink the slope is PyTorch's: that of the left side, but 0 for |z|.
  template <class T>
  static FISHERFORM_INLINE Response<Pack<T>> respond(const ActivationData& data, const Pack<T>& h) {
    const Pack<T> left = splat(T(data.parameters[0])), zero = splat(T(0));
    const Pack<T> at_kink = data.slope == 0 ? zero : left;
    const Pack<T> slope = h > 0.0 ? splat(T(1)) : (h < 0.0 ? left : at_kink);
    return {slope * h + zero, slope, zero};
  }
};

struct Polynomial {
  /// The last coefficient is not zero.
  static ActivationData describe(std::vector<double> coefficients) {
    ActivationData data;
    data.degree = static_cast<int>(coefficients.size()) - 1;
    data.at_zero = coefficients[0];
    bool bends[2] = {false, false};  // whether there are even, and odd, powers beyond z
    int terms = 0;
    for (int r = 0; r <= data.degree; ++r) {
      if (coefficients[r] == 0) continue;
      ++terms;
      if (r > 1) bends[r % 2] = true;
    }
    if (!bends[0]) data.reflection = {-1, 2 * coefficients[0], 0};
    if (bends[0] && !bends[1]) data.reflection = {1, 0, -2 * coefficients[1]};
    if (terms == 1) data.homogeneity = data.degree;
    data.parameters = std::move(coefficients);
    return data;
  }

  template <class T>
  static FISHERFORM_INLINE Response<Pack<T>> respond(const ActivationData& data, const Pack<T>& h) {
    Response<Pack<T>> sum{splat(T(0)), splat(T(0)), splat(T(0))};
    for (int r = data.degree; r >= 0; --r) {
      sum.curvature = sum.curvature * h + 2.0 * sum.slope;
      sum.slope = sum.slope * h + sum.value;
      sum.value = sum.value * h + T(data.parameters[r]);
    }
    return sum;
  }
};

/// tanh z = ∫ erf(z/(λ√2)) dK(λ), with K the Kolmogorov distribution. Calls add(λ², weight) for the
/// 18-point Gauss rule of K in log λ, which is within 2e-12 of tanh, and 2e-11 of its slope, for every z.
template <class Add>
void for_each_tanh_node(const Add& add) {
  static constexpr double rule[][2] = {
      // 1/λ and its weight
      {4.3632115641101095, 5.309213801312462e-09},  {3.7375347551245133, 1.5144194146442517e-06},
      {3.2328555518483846, 7.272388386252739e-05},  {2.7972484922883916, 0.0012033567634089544},
      {2.4123003794106515, 0.009261903870374533},   {2.069709457514874, 0.03926450456030364},
      {1.7654125611639575, 0.10254675788099907},    {1.4973060884501057, 0.179027165700165},
      {1.2640694494912246, 0.22210496669144184},    {1.0644216907057027, 0.2040294220346118},
      {0.8965332437455023, 0.14063312246300036},    {0.7574830523603436, 0.0709900311675959},
      {0.6432306423062435, 0.024713892424058935},   {0.5493275222287108, 0.005438152835157144},
      {0.4715818382289648, 0.0006724026929212352},  {0.4062691848870254, 3.927447818207091e-05},
      {0.34995720985593354, 8.000545147401968e-07}, {0.2985485262069063, 2.7707738163611986e-09},
  };
  for (const auto& [inverse_scale, weight] : rule) add(1 / square(inverse_scale), weight);
}

/// σ(z) = 1/(1 + exp(−z)) = (1 + tanh(z/2))/2, so its relatives take tanh's nodes at twice the scale.
template <class T>
FISHERFORM_INLINE Response<Pack<T>> logistic(const Pack<T>& h) {
  using V = Pack<T>;
  const V e = exponential(V(-magnitude(h))), upper = 1.0 / (1.0 + e);
  const V slope = e * upper * upper;
  return {h < 0.0 ? V(e * upper) : upper, slope, times_sign<V>(slope * (e - 1.0) * upper, h)};
}

}  // namespace fisherform::detail
