// The two extended scalar types. Boost's double-double is avoided: FMA contraction silently cuts it
// to double accuracy.
#pragma once

#include <boost/math/special_functions/erf.hpp>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <boost/multiprecision/eigen.hpp>

#include "config.hpp"

namespace fisherform::detail {

/// 113 bits, with a wide exponent.
using Quad = boost::multiprecision::number<
    boost::multiprecision::cpp_bin_float<113, boost::multiprecision::digit_base_2>,
    boost::multiprecision::et_off>;
using Hundred =
    boost::multiprecision::number<boost::multiprecision::cpp_bin_float<100>, boost::multiprecision::et_off>;

}  // namespace fisherform::detail
