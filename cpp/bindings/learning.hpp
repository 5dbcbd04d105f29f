#pragma once

#include <fisherform/learning/objective.hpp>
#include <fisherform/learning/trainer.hpp>

#include "fisher.hpp"

namespace fisherform::bindings {

/// A task as a function of theta, for ODE solvers. It belongs to one call of ff.flow.
struct ObjectiveOfTheta {
  detail::Weights<double> weights;
  detail::Objective objective;

  ObjectiveOfTheta(const Task& task, const Network& network)
      : weights(detail::weights_of(network)), objective(detail::TaskAccess::data(task), weights) {}

  const detail::Weights<double>& at(const VectorView& theta) {
    detail::require_parameters(weights.shape(), theta);
    weights.layout.scatter(theta, weights.augmented);
    return weights;
  }
};

inline Array to_array(const std::vector<double>& values) {
  return Array(static_cast<Index>(values.size()), values.data());
}

inline void bind_learning(py::module_& module) {
  using namespace detail;
  py::class_<Task>(module, "Task", py::module_local())
      .def_static("teacher_student",
                  [](const Network& teacher, const Inputs& inputs, double noise) -> Task {
                    return TeacherStudent(teacher, inputs, noise);
                  })
      .def_static("dataset", [](const MatrixView& X, const MatrixView& y) -> Task { return Dataset(X, y); })
      .def("inputs", &Task::inputs)
      .def("loss", &Task::loss, Releasing())
      .def("gradient", &Task::gradient, Releasing())
      .def("hessian", &Task::hessian, Releasing());

  using OfTheta = ObjectiveOfTheta;
  py::class_<OfTheta>(module, "Objective", py::module_local())
      .def(py::init<const Task&, const Network&>())
      .def(
          "loss",
          [](OfTheta& self, const VectorView& theta) { return self.objective.loss(self.at(theta)).value; },
          Releasing())
      .def(
          "gradient",
          [](OfTheta& self, const VectorView& theta) { return self.objective.gradient(self.at(theta)); },
          Releasing())
      .def(
          "hessian",
          [](OfTheta& self, const VectorView& theta) { return self.objective.hessian(self.at(theta)); },
          Releasing());

  module.attr("divergence_limit") = divergence_limit;
  module.def("require_mask", [](const Network& network, const std::optional<Flags>& free) {
    Layout(network.shape(), mask_from(free));
  });
  py::class_<Schedule>(module, "Schedule", py::module_local())
      .def(py::init<Index, Index, std::vector<Index>, std::optional<double>, std::uint64_t>());
  py::class_<LearnerSettings>(module, "Learner", py::module_local())
      .def(py::init([](const Network& start, const Task& task, const std::optional<Flags>& free, double rate,
                       Index batch) { return LearnerSettings{start, task, mask_from(free), rate, batch}; }));

  py::class_<Trainer>(module, "Trainer", py::module_local())
      .def_static("gradient_descent",
                  [](const LearnerSettings& learner, const Schedule& schedule) {
                    return Trainer(learner, schedule, gradient_descent());
                  })
      .def_static("natural_gradient",
                  [](const LearnerSettings& learner, const Schedule& schedule, const Inputs& inputs,
                     std::optional<double> damping, bool line_search) {
                    return Trainer(learner, schedule,
                                   natural_gradient(inputs, damping, line_search, extended_table()));
                  })
      .def_static("adaptive",
                  [](const LearnerSettings& learner, const Schedule& schedule, std::optional<double> rate,
                     const MatrixView& inverse) {
                    return Trainer(learner, schedule, adaptive_natural_gradient(rate, inverse));
                  })
      .def("advance", &Trainer::advance, Releasing())
      .def("step", &Trainer::step)
      .def("finish", [](Trainer& trainer) {
        const History& history = trainer.finish();
        return py::make_tuple(to_array(history.steps), to_array(history.parameters), to_array(history.losses),
                              to_array(history.crossings), trainer.optimizer_state());
      });
}

}  // namespace fisherform::bindings
