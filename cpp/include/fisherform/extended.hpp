// Extended precision for spectra, log-determinants and solves. This is the only public header that
// needs Boost (Multiprecision and Math, headers only):
//   fisher.use(fisherform::extended_precision());
// F is built in the higher precision, not just factored in it: near a singularity, rounding its
// entries to double already destroys the small eigenvalues.
#pragma once

#include "fisherform.hpp"
#include "kernels.hpp"
#include "operator/operator.ipp"
#include "solvers/rung.ipp"
#include "support/extended_scalar.ipp"
#include "support/linear_algebra.ipp"
