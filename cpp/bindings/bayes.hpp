#pragma once

#include <fisherform/bayes/hamiltonian.hpp>
#include <fisherform/bayes/sampler.hpp>

#include "call.hpp"

namespace fisherform::bindings {

inline void bind_bayes(py::module_& module) {
  using namespace detail;
  py::class_<Prior>(module, "Prior", py::module_local()).def(py::init<bool, bool, double, double>());

  py::class_<BayesModel>(module, "BayesModel", py::module_local())
      .def(py::init([](const Network& centre, const Prior& prior, const Task& task,
                       const Inputs& fisher_inputs, double noise_variance) {
        return BayesModel{weights_of(centre), prior, TaskAccess::data(task), fisher_inputs, noise_variance};
      }));

  py::class_<Sampler>(module, "Sampler", py::module_local())
      .def(py::init<BayesModel, Index, std::optional<Index>, double, double, std::uint64_t>(), Releasing())
      .def("sample_size", &Sampler::sample_size)
      .def("started", &Sampler::started)
      .def("signal", &Sampler::signal)
      .def("free_energy", &Sampler::free_energy)
      .def("seconds", &Sampler::seconds)
      .def("moved", &Sampler::moved)
      .def("limit", &Sampler::limit)
      .def("plan", &Sampler::plan, Releasing())
      .def(
          "read",
          [](Sampler& sampler, double n) {
            Reading reading = sampler.read(n);
            return std::pair{std::move(reading.free_energy), std::move(reading.energy)};
          },
          Releasing())
      .def("advance", &Sampler::advance, Releasing())
      .def("distances", &Sampler::distances, Releasing())
      .def("parameters", &Sampler::parameters, Releasing());

  py::class_<Hamiltonian>(module, "Hamiltonian", py::module_local())
      .def(py::init<const Task&, const Network&, double, double, std::uint64_t>(), Releasing())
      .def("rounding", &Hamiltonian::rounding)
      .def(
          "run",
          [](Hamiltonian& self, const MatrixView& W, const MatrixView& starts, double step, Index leaps,
             Index count) {
            Draws draws = self.run(W, starts, step, leaps, count);
            return std::tuple{std::move(draws.z), std::move(draws.slope), std::move(draws.energy),
                              std::move(draws.error)};
          },
          Releasing());
}

}  // namespace fisherform::bindings
