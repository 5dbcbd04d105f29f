// Fills the table of support/kernels.hpp, for this file's instruction set.
#pragma once

#include "activations/respond_kernel.hpp"
#include "bayes/sampler_kernel_table.hpp"
#include "learning/single_sample_kernel.hpp"
#include "support/algebra_kernels.hpp"

namespace fisherform::detail {

template <class T>
Kernels<T> make_kernels() {
  Kernels<T> table{};
  table.add_product = &add_product_kernel<T>;
  table.solve_triangular = &solve_triangular_kernel<T>;
  table.diagonalise = &diagonalise_kernel<T>;
  table.respond = &respond_kernel<T>;
  table.online = &online_kernels;
  table.sampler = &sampler_kernels;
  return table;
}

}  // namespace fisherform::detail
