#pragma once

#include "checks.hpp"
#include "network.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {
namespace detail {

FISHERFORM_DEFINE void require_parameters(const Shape& shape, const VectorView& theta) {
  require_length("theta", theta.size(), shape.parameters(), "parameter");
  require_finite("theta", theta, largest_weight);
}

}  // namespace detail

FISHERFORM_DEFINE Network::Network(const Shape& shape, const VectorView& theta, ActivationFunction activation)
    : shape_(shape), activation_(std::move(activation)) {
  if (shape.units < 1 || shape.inputs < 1 || shape.outputs < 1) {
    detail::reject("a network needs at least one hidden unit, input and output");
  }
  detail::require_parameters(shape, theta);
  theta_ = theta;
}

FISHERFORM_DEFINE void Network::assemble(const MatrixView& J, const MatrixView& w, const VectorView& bias,
                                         const VectorView& output_bias) {
  using namespace detail;
  if (J.size() == 0)
    reject("J is empty (", J.rows(), " x ", J.cols(), "): it needs at least one hidden unit and input");
  if (w.cols() != J.rows() || w.rows() == 0) {
    const char* hint = w.rows() == J.rows() && w.rows() > 1
                           ? "; w seems to be k x N: transpose it, so that each row is an output"
                       : w.cols() == J.cols() ? transpose_hint
                                              : "";
    reject("shapes do not match: J has ", J.rows(), " rows (hidden units), but w has ",
           w.rows() == 0 ? 0 : w.cols(), " entries for each output", hint);
  }
  shape_ = {J.rows(), J.cols(), w.rows(), bias.size() > 0, output_bias.size() > 0};
  if (shape_.bias) require_length("bias", bias.size(), shape_.units, "hidden unit");
  if (shape_.output_bias) require_length("output_bias", output_bias.size(), shape_.outputs, "output");
  theta_.resize(shape_.parameters());
  double* next = theta_.data();
  const auto append = [&](const char* name, const auto& values) {
    require_finite(name, values, largest_weight);
    Eigen::Map<Matrix<double>>(next, values.rows(), values.cols()) = values;
    next += values.size();
  };
  append("J", J);
  append("bias", bias);
  append("w", w);
  append("output_bias", output_bias);
}

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
