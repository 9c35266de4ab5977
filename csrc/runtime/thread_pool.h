#pragma once

#include <cstddef>

namespace tidl {

// The host's threads. The engine starts none of its own, and calls `parallel_for` at most once in a run.
class ThreadPool {
 public:
  using Task = void (*)(void* closure, size_t index);

  // An upper bound, the caller included. A bound that is too high costs next to nothing.
  virtual size_t max_threads() const = 0;
  // Calls the task, which never throws, for each index below `count` and returns when all calls have ended.
  // They may run on any threads and in any order, also one after another.
  virtual void parallel_for(size_t count, Task task, void* closure) = 0;
  // Whether the host wants the run to end. It is asked before each layer, on any one of the threads.
  virtual bool is_cancelled() const { return false; }

 protected:
  ~ThreadPool() = default;
};

}  // namespace tidl
