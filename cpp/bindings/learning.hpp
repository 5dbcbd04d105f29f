#pragma once

#include <fisherform/learning/objective.hpp>
#include <fisherform/learning/scales.hpp>
#include <fisherform/learning/trainer.hpp>
#include <fisherform/support/memory.hpp>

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

/// Ctrl-C reaches only the main thread of one process. Other workers learn of it from `check`, which raises.
inline const char* advance(detail::Trainer& trainer, double seconds, const py::object& check) {
  using Clock = std::chrono::steady_clock;
  struct Watch {
    const py::object* check;
    Clock::time_point next;
  };
  static thread_local Watch watch;
  if (check.is_none()) return trainer.advance(seconds);
  watch = {&check, Clock::now()};
  const detail::InterruptScope scope([] {
    poll_signals();
    if (Clock::now() < watch.next) return;
    const Watch mine{watch.check, Clock::now() + std::chrono::milliseconds(100)};
    const WithGil gil;
    call_python(*mine.check);
    watch = mine;
  });
  return trainer.advance(seconds);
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
          "loss_and_gradient",
          [](OfTheta& self, const VectorView& theta) {
            Vector<double> augmented, gradient(theta.size());
            const double loss = self.objective.loss(self.at(theta), &augmented).value;
            self.weights.layout.gather(augmented, gradient);
            return std::pair{loss, gradient};
          },
          Releasing())
      .def(
          "hessian",
          [](OfTheta& self, const VectorView& theta) { return self.objective.hessian(self.at(theta)); },
          Releasing());

  module.attr("divergence_limit") = divergence_limit;
  module.def("require_mask", [](const Network& network, const std::optional<Flags>& free) {
    Layout(network.shape(), mask_from(free));
  });
  module.def("input_scales", [](const Task& task) { return input_scales(task.inputs()); }, Releasing());
  module.def("require_room_for_records", [](Index records, Index width) {
    require_memory("the record of the run", records, width, 3 * sizeof(double),
                   "record fewer steps, or pass keep=\"overlaps\"");
  });
  using Goal = std::optional<double>;
  py::class_<Schedule>(module, "Schedule", py::module_local())
      .def(py::init<Index, Index, std::vector<Index>, Goal, Goal, std::uint64_t, bool>());
  py::class_<LearnerSettings>(module, "Learner", py::module_local())
      .def(py::init([](const Network& start, const Task& task, const std::optional<Flags>& free, double rate,
                       double half_life, double power, Index batch, double decay, const MatrixView& state) {
        return LearnerSettings{start, task, mask_from(free), {rate, half_life, power}, batch, decay, state};
      }));

  py::class_<Rule>(module, "Rule", py::module_local())
      .def_static("gradient_descent", [] { return gradient_descent(); })
      .def_static("adam", [](double first, double second, double eps) { return adam(first, second, eps); })
      .def_static("newton", [] { return newton(); })
      .def_static("natural_gradient",
                  [](const Inputs& inputs, std::optional<double> damping, bool line_search) {
                    const auto equip = [](Fisher& fisher) { fisher.use(extended_table()); };
                    return natural_gradient(inputs, damping, line_search, equip);
                  })
      .def_static("adaptive", [](std::optional<double> rate, double damping) {
        return adaptive_natural_gradient(rate, damping);
      });

  py::class_<Trainer>(module, "Trainer", py::module_local())
      .def(py::init([](const LearnerSettings& learner, const Schedule& schedule, const Rule& rule) {
        const Computing computing;
        return Trainer(learner, schedule, rule);
      }))
      .def("advance", &advance, Releasing())
      .def("step", &Trainer::step)
      .def("finish", &Trainer::finish)
      .def("records_after",
           [](Trainer& trainer, double step) {
             const Records& records = trainer.records_after(step);
             return py::make_tuple(to_array(records.steps), to_array(records.parameters),
                                   to_array(records.losses));
           })
      .def("crossings", [](const Trainer& trainer) { return to_array(trainer.crossings()); })
      .def("optimizer_state", &Trainer::optimizer_state);
}

}  // namespace fisherform::bindings
