#pragma once

#include "kernels.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE const Kernels<double>& double_kernels() {
  static const Kernels<double> table = make_kernels<double>();
  return table;
}

}  // namespace fisherform::detail
