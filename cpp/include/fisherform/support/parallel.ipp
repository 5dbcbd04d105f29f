#pragma once

#include <atomic>
#include <exception>

#include "parallel.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace fisherform::detail {

#ifdef _OPENMP
/// Tasks that the threads of a team take one by one.
struct TaskQueue {
  Index count;
  TaskFunction call;
  const void* body;
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure = nullptr;

  static inline thread_local bool serving = false;

  static void serve(void* erased, int thread) noexcept {
    auto& queue = *static_cast<TaskQueue*>(erased);
    const bool outer = std::exchange(serving, true);
    try {
      for (Index task = queue.next++; task < queue.count && !queue.failed; task = queue.next++) {
        check_interrupt();
        queue.call(queue.body, task, thread);
      }
    } catch (...) {
      if (!queue.failed.exchange(true)) queue.failure = std::current_exception();
    }
    serving = outer;
  }
};
#endif

FISHERFORM_DEFINE int threads_for([[maybe_unused]] double nanoseconds) {
#ifdef _OPENMP
  constexpr double worth_a_thread = 6e4;
  if (nanoseconds >= 2 * worth_a_thread && !TaskQueue::serving && omp_in_parallel() == 0) {
    const int most = thread_source != nullptr ? thread_source->count() : omp_get_max_threads();
    return static_cast<int>(std::min<double>(most, nanoseconds / worth_a_thread));
  }
#endif
  return 1;
}

FISHERFORM_DEFINE void run_tasks(Index count, [[maybe_unused]] int threads, TaskFunction call,
                                 const void* body) {
#ifdef _OPENMP
  if (threads > 1 && count > 1) {
    TaskQueue queue{count, call, body};
    if (thread_source != nullptr) {
      thread_source->run(static_cast<int>(std::min<Index>(threads, count)), &TaskQueue::serve, &queue);
    } else {
      // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel
      if (omp_get_thread_num() < threads) TaskQueue::serve(&queue, omp_get_thread_num());
    }
    if (queue.failure) std::rethrow_exception(queue.failure);
    return;
  }
#endif
  for (Index task = 0; task < count; ++task) {
    if (task > 0) check_interrupt();
    call(body, task, 0);
  }
}

}  // namespace fisherform::detail
