// A lock for an object that Python threads share, which never waits for what cannot happen.
#pragma once

#include <fisherform/support/thread_pool.hpp>

#include "call.hpp"

namespace fisherform::bindings {

class Turns {
 public:
  /// False if the holder will never finish first: it is a call that this thread interrupted, as a signal
  /// handler does, or a thread that a fork left behind. Needs the GIL.
  bool will_come() {
    if (forks_ != detail::ThreadPool::forks()) {
      if (!mutex_.try_lock()) return false;
      mutex_.unlock();
      forks_ = detail::ThreadPool::forks();
    }
    return holder_ != std::this_thread::get_id();
  }

  /// Waits, within reach of Ctrl-C, and holds the lock until it is destroyed. Make it without the GIL.
  class Turn {
   public:
    explicit Turn(Turns& turns) : turns_(turns) {
      while (!turns.mutex_.try_lock() && !turns.mutex_.try_lock_for(std::chrono::milliseconds(100)))
        detail::check_interrupt();
      turns.holder_ = std::this_thread::get_id();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      turns_.holder_ = std::thread::id();
      turns_.mutex_.unlock();
    }

   private:
    Turns& turns_;
  };

 private:
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_{std::thread::id()};
  int forks_ = detail::ThreadPool::forks();
};

}  // namespace fisherform::bindings
