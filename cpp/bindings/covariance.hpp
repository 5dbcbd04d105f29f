// Python callers pass the same covariance array call after call, and checking it takes a Cholesky factor.
#pragma once

#include <cstring>
#include <fisherform/model/gaussian.hpp>

namespace fisherform::bindings {

/// Gaussian(cov, mean), or this thread's previous one if that came from the same numbers.
inline Gaussian checked_once(const MatrixView& cov, const VectorView& mean = Vector<double>()) {
  constexpr Index worth_keeping = 16, too_large_to_keep = 2048;
  if (cov.rows() < worth_keeping || cov.rows() > too_large_to_keep) return Gaussian(cov, mean);
  struct Checked {
    Matrix<double> cov;
    Vector<double> mean;
    Gaussian gaussian;
  };
  thread_local std::unique_ptr<Checked> latest;
  bool same = latest && latest->cov.rows() == cov.rows() && latest->cov.cols() == cov.cols() &&
              latest->mean.size() == mean.size() && latest->mean == mean;
  for (Index i = 0; same && i < cov.rows(); ++i)
    same = std::memcmp(&latest->cov(i, 0), cov.row(i).data(), sizeof(double) * cov.cols()) == 0;
  if (!same) latest = std::make_unique<Checked>(Checked{cov, mean, Gaussian(cov, mean)});
  return latest->gaussian;
}

}  // namespace fisherform::bindings
