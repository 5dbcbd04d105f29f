// f(x) = w·φ(J·x + bias) + output_bias.
#pragma once

#include <string_view>

#include "layout.hpp"

namespace fisherform {

/// `erf` is the paper's φ(z) = erf(z/√2).
enum class Activation { erf, tanh };

namespace detail {

inline Activation activation_named(std::string_view name) {
  if (name == "erf") return Activation::erf;
  if (name == "tanh") return Activation::tanh;
  reject("unknown activation '", name, "': use 'erf' or 'tanh'");
}

inline constexpr const char* transpose_hint =
    "; J seems to be n x k, as in the paper: transpose it, so that each row is a hidden unit";

inline void require_parameters(const Shape& shape, const VectorView& theta) {
  require_length("theta", theta.size(), shape.parameters(), "parameter");
  require_finite("theta", theta, largest_weight);
}

/// A network as the kernels see it: one augmented vector (see Layout), in the working precision.
template <class T>
struct Weights {
  Layout layout;  // never masked
  Activation activation;
  Vector<T> augmented;

  template <class Theta>
  Weights(const Shape& shape, Activation kind, const Theta& theta) : layout(shape), activation(kind) {
    layout.scatter(theta, augmented);
  }
  const Shape& shape() const { return layout.shape(); }
  auto first() const { return layout.first(augmented); }
  auto second() const { return layout.second(augmented); }
};

}  // namespace detail

/// A checked, immutable network with k hidden units, n inputs and N outputs.
class Network {
 public:
  /// J is k × n. w is a vector of k entries, or N × k. An empty bias is no bias.
  template <class W>
  Network(const MatrixView& J, const Eigen::MatrixBase<W>& w, Activation activation = Activation::erf,
          const VectorView& bias = Vector<double>(), const VectorView& output_bias = Vector<double>())
      : activation_(activation) {
    if constexpr (W::ColsAtCompileTime == 1) {
      assemble(J, w.transpose(), bias, output_bias);
    } else {
      assemble(J, w, bias, output_bias);
    }
  }

  Network(const Shape& shape, const VectorView& theta, Activation activation = Activation::erf)
      : shape_(shape), activation_(activation) {
    if (shape.units < 1 || shape.inputs < 1 || shape.outputs < 1) {
      detail::reject("a network needs at least one hidden unit, input and output");
    }
    detail::require_parameters(shape, theta);
    theta_ = theta;
  }

  const Shape& shape() const { return shape_; }
  Activation activation() const { return activation_; }
  const Vector<double>& parameters() const { return theta_; }
  Network with_parameters(const VectorView& theta) const { return {shape_, theta, activation_}; }

 private:
  void assemble(const MatrixView& J, const MatrixView& w, const VectorView& bias,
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

  Shape shape_;
  Activation activation_;
  Vector<double> theta_;
};

namespace detail {

template <class T = double>
Weights<T> weights_of(const Network& network) {
  return {network.shape(), network.activation(), network.parameters()};
}

}  // namespace detail
}  // namespace fisherform
