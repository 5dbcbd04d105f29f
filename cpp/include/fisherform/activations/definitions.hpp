// The definition of each built-in activation: describe() gives its expansion and traits, and
// respond<T>(data, h) its value and two derivatives on a pack.
#pragma once

#include "families.hpp"

namespace fisherform::detail {

template <Activation>
struct Definition;

#include "built_in.inc"

}  // namespace fisherform::detail
