#pragma once

#include <fisherform/model/singularities.hpp>
#include <fisherform/moments/lemma.hpp>
#include <fisherform/moments/responses.hpp>

#include "call.hpp"

namespace fisherform::bindings {

using Flags = py::array_t<bool, py::array::c_style>;

inline Mask mask_from(const std::optional<Flags>& free) {
  if (!free) return {};
  if (free->size() == 0) detail::reject("free is empty: it needs one entry for each parameter");
  Mask mask(free->data(), free->data() + free->size());
  return mask;
}

inline void bind_model(py::module_& module) {
  py::class_<ActivationFunction>(module, "Activation", py::module_local())
      .def_static("named", &ActivationFunction::named);

  py::class_<Network>(module, "Network", py::module_local())
      .def(py::init([](const MatrixView& J, const MatrixView& w, const ActivationFunction& activation,
                       const VectorView& bias, const VectorView& output_bias) {
        return Network(J, w, activation, bias, output_bias);
      }))
      .def("parameters", &Network::parameters)
      .def("with_parameters", &Network::with_parameters)
      .def(
          "evaluate",
          [](const Network& network, const MatrixView& X) {
            detail::require_samples_for(network, X);
            return detail::evaluate(detail::weights_of(network), X);
          },
          Releasing())
      .def(
          "jacobian",
          [](const Network& network, const MatrixView& X) {
            detail::require_samples_for(network, X);
            return detail::jacobian(detail::weights_of(network), detail::Layout(network.shape()), X);
          },
          Releasing())
      .def("pair_indices", &detail::pair_indices, Releasing());

  py::class_<Gaussian>(module, "Gaussian", py::module_local())
      .def(py::init<const MatrixView&, const VectorView&>(), Releasing())
      .def_static("diagonal", &Gaussian::diagonal);

  py::class_<Inputs>(module, "Inputs", py::module_local())
      .def_static("mixture", &Inputs::mixture)
      .def_static("samples", &Inputs::samples)
      .def(py::init<const Gaussian&>())
      .def(
          "moments",
          [](const Inputs& inputs) {
            detail::InputMoments moments(inputs);
            return std::pair{std::move(moments.mean), std::move(moments.covariance)};
          },
          Releasing());

  py::class_<Lemma<>>(module, "Lemma", py::module_local())
      .def(py::init<const VectorView&, const VectorView&, const Gaussian&>())
      .def("b_inverse", &Lemma<>::b_inverse)
      .def("a_matrix", &Lemma<>::a_matrix)
      .def("b_logdet", &Lemma<>::b_logdet)
      .def("a_logdet", &Lemma<>::a_logdet)
      .def("q1", &Lemma<>::q1)
      .def("q2", &Lemma<>::q2)
      .def("q3", &Lemma<>::q3);
}

}  // namespace fisherform::bindings
