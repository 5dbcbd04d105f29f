// The pointwise loop of every activation that has a formula.
#pragma once

#include "definitions.hpp"

namespace fisherform::detail {

template <class Formula, class T>
void respond_by(const ActivationData& data, const T* h, Index count, T* value, T* slope, T* curvature) {
  for (Index at = 0; at < count; at += lanes<T>) {
    const auto response = Formula::template respond<T>(data, load(h + at));
    store(value + at, response.value);
    store(slope + at, response.slope);
    if (curvature != nullptr) store(curvature + at, response.curvature);
  }
}

/// The formula that serves a definition, so that the members of a family share one loop.
template <class Defined>
using FormulaOf =
    std::conditional_t<std::is_base_of_v<TwoLines, Defined>, TwoLines,
                       std::conditional_t<std::is_base_of_v<Polynomial, Defined>, Polynomial, Defined>>;

/// See respond(), which also takes custom functions.
template <class T>
void respond_kernel(const ActivationData& data, const T* h, Index count, T* value, T* slope, T* curvature) {
  switch (data.kind) {
#define FISHERFORM_NAME(name) \
  case Activation::name:      \
    return respond_by<FormulaOf<Definition<Activation::name>>>(data, h, count, value, slope, curvature);
#include "built_in.inc"
#undef FISHERFORM_NAME
    default:
      return respond_by<Polynomial>(data, h, count, value, slope, curvature);
  }
}

}  // namespace fisherform::detail
