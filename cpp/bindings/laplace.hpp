#pragma once

#include <fisherform/model/checks.hpp>
#include <fisherform/moments/evaluate.hpp>
#include <fisherform/moments/row_products.hpp>
#include <fisherform/support/memory.hpp>

#include "call.hpp"

namespace fisherform::bindings {

inline void bind_laplace(py::module_& module) {
  using namespace detail;
  module.def("require_memory", &require_memory);
  module.def(
      "row_products",
      [](const Network& network, const MatrixView& left, const MatrixView& right,
         const VectorView& variances) {
        const Weights<double> weights = weights_of(network);
        const Index outputs = network.shape().outputs;
        require_samples_for(network, left);
        require_samples_for(network, right);
        require_length("variances", variances.size(), network.shape().parameters(), "parameter");
        require_memory("the kernel of the data set's rows", outputs * left.rows(), outputs * right.rows(),
                       4 * sizeof(double), "use fewer rows, or free fewer parameters");
        Vector<double> augmented;
        weights.layout.scatter(variances, augmented);
        return row_products(weights, {weights, left}, {weights, right}, augmented);
      },
      Releasing());
}

}  // namespace fisherform::bindings
