// Products of the network's gradients at two sets of samples, without forming a Jacobian:
//   Σ_u v_u·∂_u f_p(x_t)·∂_u f_q(x_s) = Σ_a x_ta·x_sa·Σ_i v_ia·w_pi·φ′_ti·w_qi·φ′_si + δ_pq·Σ_i
//   v_pi·φ_ti·φ_si
#pragma once

#include <map>

#include "responses.hpp"

namespace fisherform::detail {

/// The entry at (p·samples + t, q·samples + s). `v` is an augmented vector: a mask, or a prior's variances.
inline Matrix<double> row_products(const Weights<double>& weights, const Responses<double>& left,
                                   const Responses<double>& right, const Vector<double>& v) {
  const Layout& layout = weights.layout;
  const Index outputs = layout.shape().outputs, k = layout.units();
  const Index height = left.x.rows(), width = right.x.rows();
  // Inputs that have the same v in every unit share one product over the units.
  std::map<std::vector<double>, std::vector<Index>> groups;
  for (Index a = 0; a < layout.width(); ++a) {
    std::vector<double> column(k);
    for (Index i = 0; i < k; ++i) column[i] = layout.first(v)(i, a);
    if (*std::max_element(column.begin(), column.end()) > 0) groups[column].push_back(a);
  }
  const auto scaled = [k](const Matrix<double>& rows, const auto& gain) {
    Matrix<double> result(rows.rows(), k);
    for (Index t = 0; t < rows.rows(); ++t) {
      for (Index i = 0; i < k; ++i) result(t, i) = rows(t, i) * gain(i);
    }
    return result;
  };
  const auto columns_of = [](const Matrix<double>& x, const std::vector<Index>& inputs) {
    Matrix<double> result(x.rows(), static_cast<Index>(inputs.size()));
    for (Index t = 0; t < x.rows(); ++t) {
      for (Index a = 0; a < result.cols(); ++a) result(t, a) = x(t, inputs[a]);
    }
    return result;
  };

  Matrix<double> products = Matrix<double>::Zero(outputs * height, outputs * width);
  for (Index p = 0; p < outputs; ++p) {
    multiply<double, Transposed::right>(products.block(p * height, p * width, height, width),
                                        scaled(left.value, layout.second(v).row(p)), right.value);
  }
  for (const auto& group : groups) {
    const Matrix<double> of_inputs = product<double, Transposed::right>(columns_of(left.x, group.second),
                                                                        columns_of(right.x, group.second));
    for (Index block = 0; block < outputs * outputs; ++block) {
      const Index p = block / outputs, q = block % outputs;
      const auto gain = [&](Index i) {
        return group.first[i] * weights.second()(p, i) * weights.second()(q, i);
      };
      const Matrix<double> of_units =
          product<double, Transposed::right>(scaled(left.slope, gain), right.slope);
      for (Index t = 0; t < height; ++t) {
        for (Index s = 0; s < width; ++s)
          products(p * height + t, q * width + s) += of_units(t, s) * of_inputs(t, s);
      }
      check_interrupt();
    }
  }
  return products;
}

}  // namespace fisherform::detail
