// What surrounds every call from Python: the thread count, the GIL, Ctrl-C and exceptions.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <atomic>
#include <chrono>
#include <fisherform/support/parallel.hpp>

#ifdef _OPENMP
#include <omp.h>
#endif

namespace py = pybind11;

namespace fisherform::bindings {

/// OpenMP keeps its thread count for each calling thread. set_num_threads is for the whole process, so
/// each thread adopts it at its next call, and only once: threadpoolctl can still override it.
class ThreadCount {
 public:
  static void set(int count) {
    wanted_ = count;
    ++revision_;
    adopt();
  }

  static void adopt() {
    static thread_local int adopted = 0;
    if (adopted == revision_) return;
    adopted = revision_;
#ifdef _OPENMP
    omp_set_num_threads(wanted_);
#endif
  }

 private:
  static inline std::atomic<int> wanted_{1}, revision_{0};
};

inline void poll_signals() {
  using Clock = std::chrono::steady_clock;
  static thread_local Clock::time_point next;
  const Clock::time_point now = Clock::now();
  if (now < next) return;
  next = now + std::chrono::milliseconds(100);
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

/// A pybind11 call guard for work that touches no Python object.
struct Computing {
  Computing() { ThreadCount::adopt(); }
  detail::InterruptScope interruptible{&poll_signals};
  py::gil_scoped_release unlocked;
};
using Releasing = py::call_guard<Computing>;

inline void translate_errors(std::exception_ptr failure) {  // NOLINT(performance-unnecessary-value-param)
  const auto type = [](const char* name) { return py::module_::import("fisherform").attr(name); };
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const SingularFisherError& error) {
    py::set_error(type("SingularFisherError"), error.what());
  } catch (const ConvergenceError& error) {
    py::set_error(type("ConvergenceError"),
                  type("ConvergenceError")(error.what(), error.best, error.residual));
  }
}

}  // namespace fisherform::bindings
