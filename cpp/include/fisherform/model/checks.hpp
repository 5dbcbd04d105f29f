// Checks on numbers that come from the caller.
#pragma once

#include <cmath>

#include "../support/types.hpp"

namespace fisherform::detail {

/// Entries of F are products of up to four weights, means or standard deviations.
inline constexpr double largest_weight = 1e70;

/// An Eigen::Map can wrap a null pointer.
template <class Derived>
void require_storage(const char* name, const Eigen::DenseBase<Derived>& values) {
  if constexpr ((Derived::Flags & Eigen::DirectAccessBit) != 0) {
    if (values.size() > 0 && values.derived().data() == nullptr) reject(name, " is a null pointer");
  }
}

template <class Derived>
void require_finite(const char* name, const Eigen::DenseBase<Derived>& values,
                    double limit = std::numeric_limits<double>::max()) {
  require_storage(name, values);
  if ((values.derived().array().abs() <= limit).all()) return;
  for (Index i = 0; i < values.rows(); ++i) {
    for (Index j = 0; j < values.cols(); ++j) {
      const double value = values(i, j);
      if (std::abs(value) <= limit) continue;
      const bool flat = values.rows() == 1 || values.cols() == 1;
      const std::string where = flat ? text("index ", i + j) : text("[", i, ", ", j, "]");
      if (std::isfinite(value)) {
        reject(name, " is too large: ", value, " at ", where, " would overflow (the limit is ", limit,
               "); rescale it");
      }
      reject(name, " must be finite, but holds ", std::isnan(value) ? "NaN" : "infinity", " at ", where);
    }
  }
}

inline void require_non_negative(const char* name, double value) {
  if (!(value >= 0 && std::isfinite(value))) reject(name, " must be finite and non-negative, not ", value);
}

inline void require_positive(const char* name, double value) {
  if (!(value > 0 && std::isfinite(value))) reject(name, " must be finite and positive, not ", value);
}

inline void require_length(const char* name, Index length, Index expected, const char* one_for_each) {
  if (length != expected) {
    reject(name, " has length ", length, ", but needs length ", expected, ": one entry for each ",
           one_for_each);
  }
}

}  // namespace fisherform::detail
