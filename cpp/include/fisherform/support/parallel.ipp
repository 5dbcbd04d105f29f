#pragma once

#include <atomic>
#include <exception>

#include "parallel.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace fisherform::detail {

FISHERFORM_DEFINE int threads_for([[maybe_unused]] double nanoseconds) {
#ifdef _OPENMP
  constexpr double worth_a_thread = 6e4;
  if (nanoseconds >= 2 * worth_a_thread && omp_in_parallel() == 0) {
    return static_cast<int>(std::min<double>(omp_get_max_threads(), nanoseconds / worth_a_thread));
  }
#endif
  return 1;
}

FISHERFORM_DEFINE void run_tasks(Index count, [[maybe_unused]] int threads, TaskFunction call,
                                 const void* body) {
#ifdef _OPENMP
  if (threads > 1 && count > 1) {
    std::exception_ptr failure;
    std::atomic<bool> failed{false};
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (Index task = 0; task < count; ++task) {
      if (failed) continue;
      try {
        check_interrupt();
        call(body, task, omp_get_thread_num());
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
    call(body, task, 0);
  }
}

}  // namespace fisherform::detail
