// The natural sizes of weights, so that damping and bounds on steps do not depend on a task's units.
// Scales are powers of two, which change no digits.
#pragma once

#include "../model/inputs.hpp"

namespace fisherform::detail {

/// The power of two nearest to `size`, or 1 if that is zero.
double power_of_two_near(double size);

/// About the root mean square of each input.
Vector<double> input_scales(const Inputs& inputs);

/// The distribution of x / scales.
Inputs rescaled(const Inputs& inputs, const Vector<double>& scales);

/// An augmented vector: 1 / inputs[a] for the weights from input a, 1 for the hidden biases, and `output`
/// for the second layer.
Vector<double> weight_units(const Layout& layout, const Vector<double>& inputs, double output);

/// The size of the outputs that a student has, or still lacks at this loss.
double output_scale(const Weights<double>& weights, double loss);

/// √E[h_i²] for each hidden unit, where h = J·x + bias is taken from an augmented vector.
Vector<double> hidden_sizes(const Layout& layout, const Vector<double>& augmented, const Inputs& inputs);

}  // namespace fisherform::detail
