// The threads of the Python package and the C library.
//
// A process has one OpenMP runtime, with one wait policy and one thread count, and a team that does not
// survive a fork. So a library among neighbours only reads OpenMP's settings, and keeps workers of its own.
// They sleep between loops, which leaves the cores to NumPy's or PyTorch's threads.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "parallel.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif
#if __has_include(<pthread.h>)
#include <pthread.h>
#endif

namespace fisherform::detail {

class ThreadPool {
 public:
  static constexpr int most_threads = 4096;

  /// Makes the pool serve every parallel loop of this binary. Call it once, before any of them.
  static void install() {
    static constexpr ThreadSource source{&count, [](int threads, ThreadSource::Share share, void* context) {
                                           pool_->run(threads, share, context);
                                         }};
    // A pool is never destroyed: its workers outlive main, and a forked child has none to join.
    pool_ = new ThreadPool;
    thread_source = &source;
#if __has_include(<pthread.h>)
    pthread_atfork(nullptr, nullptr, [] {
      pool_ = new (pool_) ThreadPool;
      ++forks_;
    });
#endif
  }

  /// For calls from every thread. Zero follows OpenMP again.
  static void set_count(int count) {
    openmp_when_set_ = openmp_count();
    wanted_ = count;
  }

  /// OpenMP's count, unless one was set. If OpenMP's has been lowered since, as threadpoolctl does, that
  /// is a limit.
  static int count() {
    const int wanted = wanted_, openmp = openmp_count();
    if (wanted == 0 || !has_openmp) return openmp;
    return openmp < openmp_when_set_ ? std::min(wanted, openmp) : wanted;
  }

  /// How many forks lie between the process that loaded this binary and the present one.
  static int forks() { return forks_; }

#ifdef _OPENMP
  static constexpr bool has_openmp = true;
  static int openmp_count() { return std::min(omp_get_max_threads(), omp_get_thread_limit()); }
#else
  static constexpr bool has_openmp = false;
  static int openmp_count() { return 1; }
#endif

 private:
  struct Loop {
    ThreadSource::Share share;
    void* context;
    int seats, taken = 1;
    std::atomic<int> helpers{0};
  };

  void run(int threads, ThreadSource::Share share, void* context) {
    Loop loop{share, context, threads};
    std::unique_lock lock(mutex_);
    hire(threads - 1);
    keep_workers_away();
    open_.push_back(&loop);
    lock.unlock();
    for (int seat = 1; seat < threads; ++seat) offered_.notify_one();
    share(context, 0);

    // Nobody waits for a worker that has not woken by now.
    lock.lock();
    close(loop);
    lock.unlock();
    // The last tasks usually end sooner than a sleep and a waking would.
    using Clock = std::chrono::steady_clock;
    const auto patience = Clock::now() + std::chrono::microseconds(50);
    while (Clock::now() < patience) {
      if (loop.helpers == 0) return;
    }
    lock.lock();
    finished_.wait(lock, [&] { return loop.helpers == 0; });
  }

  void hire(int workers) {
    try {
      workers_.reserve(static_cast<size_t>(workers));
      while (workers_.size() < static_cast<size_t>(workers)) {
        workers_.emplace_back([this] { work(); });
        avoided_cpu_ = -1;
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same result
    }
  }

  /// In a virtual machine Linux wakes a thread on the waker's core rather than on a halted one, and the two
  /// then take turns. So the workers get the caller's cores without its present one, unless OpenMP binds.
  void keep_workers_away() {
#if defined(_OPENMP) && defined(__linux__)
    const int here = sched_getcpu();
    if (here < 0 || std::exchange(avoided_cpu_, here) == here || omp_get_num_places() > 0) return;
    cpu_set_t cpus{};
    if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0 || CPU_COUNT(&cpus) < 2) return;
    CPU_CLR(here, &cpus);
    for (std::thread& worker : workers_) pthread_setaffinity_np(worker.native_handle(), sizeof(cpus), &cpus);
#endif
  }

  void close(Loop& loop) { open_.erase(std::remove(open_.begin(), open_.end(), &loop), open_.end()); }

  [[noreturn]] void work() {
    spread_over_places();
    std::unique_lock lock(mutex_);
    for (;;) {
      offered_.wait(lock, [&] { return !open_.empty(); });
      Loop& loop = *open_.front();
      const int seat = loop.taken++;
      if (loop.taken == loop.seats) close(loop);
      ++loop.helpers;
      lock.unlock();
      loop.share(loop.context, seat);
      lock.lock();
      if (--loop.helpers == 0) finished_.notify_all();
    }
  }

  /// OMP_PROC_BIND ties the main thread to one place, which a new thread would inherit.
  static void spread_over_places() {
#if defined(_OPENMP) && defined(__linux__)
    cpu_set_t cpus{};
    for (int place = 0; place < omp_get_num_places(); ++place) {
      std::vector<int> members(static_cast<size_t>(omp_get_place_num_procs(place)));
      omp_get_place_proc_ids(place, members.data());
      for (const int cpu : members) CPU_SET(cpu, &cpus);
    }
    if (CPU_COUNT(&cpus) > 0) pthread_setaffinity_np(pthread_self(), sizeof(cpus), &cpus);
#endif
  }

  static inline ThreadPool* pool_ = nullptr;
  static inline std::atomic<int> wanted_{0}, openmp_when_set_{0}, forks_{0};

  std::mutex mutex_;
  std::condition_variable offered_, finished_;
  std::vector<Loop*> open_;  // those with a free seat
  std::vector<std::thread> workers_;
  [[maybe_unused]] int avoided_cpu_ = -1;
};

}  // namespace fisherform::detail
