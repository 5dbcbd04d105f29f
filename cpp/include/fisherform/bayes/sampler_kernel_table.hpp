// Fills SamplerKernels, for this file's instruction set.
#pragma once

#include "series_kernel.hpp"
#include "triangle_kernel.hpp"

namespace fisherform::detail {

inline constexpr SamplerKernels sampler_kernels{&triangulate_kernel, &sum_series_kernel};

}  // namespace fisherform::detail
