// The one OpenMP loop, and cooperative interruption.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>

#include "types.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace fisherform::detail {

/// Called between steps of long work on the thread that started it; it stops the work by throwing.
using InterruptHook = void (*)();
inline thread_local InterruptHook interrupt_hook = nullptr;

inline void check_interrupt() {
  if (interrupt_hook != nullptr) interrupt_hook();
}

class InterruptScope {
 public:
  explicit InterruptScope(InterruptHook hook) : outer_(std::exchange(interrupt_hook, hook)) {}
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope() { interrupt_hook = outer_; }

 private:
  InterruptHook outer_;
};

/// Threads worth waking for work of about `nanoseconds` on one core. Inside a parallel region,
/// ours or the caller's, it is one.
inline int threads_for([[maybe_unused]] double nanoseconds) {
#ifdef _OPENMP
  constexpr double worth_a_thread = 6e4;
  if (nanoseconds >= 2 * worth_a_thread && omp_in_parallel() == 0) {
    return static_cast<int>(std::min<double>(omp_get_max_threads(), nanoseconds / worth_a_thread));
  }
#endif
  return 1;
}

/// The time of one multiply-add inside a matrix product, in nanoseconds, to a factor of a few.
template <class T>
inline constexpr double multiply_add_time = std::is_same_v<T, double> ? 0.04 : 100.0;

/// Runs body(task, thread) for every task < count, with thread < threads. The tasks are fixed by the
/// caller, so results do not depend on `threads`. The first exception is rethrown.
template <class Body>
void parallel_for(Index count, [[maybe_unused]] int threads, const Body& body) {
#ifdef _OPENMP
  if (threads > 1 && count > 1) {
    std::exception_ptr failure;
    std::atomic<bool> failed{false};
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (Index task = 0; task < count; ++task) {
      if (failed) continue;
      try {
        check_interrupt();
        body(task, omp_get_thread_num());
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  for (Index task = 0; task < count; ++task) {
    if (task > 0) check_interrupt();
    body(task, 0);
  }
}

}  // namespace fisherform::detail
