// Hosts' thread pools, well and badly behaved.
#pragma once

#include <thread>
#include <vector>

#include "runtime/thread_pool.h"

namespace tidl::test {

// Runs the tasks one after another, the last first.
class SerialPool final : public ThreadPool {
 public:
  size_t max_threads() const override { return 4; }
  void parallel_for(size_t count, Task task, void* closure) override {
    ++entries;
    while (count > 0) task(closure, --count);
  }

  int entries = 0;
};

// Runs each task on a new thread, so they arrive at odd times and none is the caller.
class ThreadedPool final : public ThreadPool {
 public:
  explicit ThreadedPool(size_t threads) : threads_(threads) {}
  size_t max_threads() const override { return threads_; }
  void parallel_for(size_t count, Task task, void* closure) override {
    std::vector<std::jthread> threads;
    for (size_t index = 0; index < count; ++index) threads.emplace_back(task, closure, index);
  }

 private:
  size_t threads_;
};

}  // namespace tidl::test
