// Hosts' thread pools, well and badly behaved.
#pragma once

#include <thread>

#include "../../python/fresh_threads.h"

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
class ThreadedPool final : public FreshThreads {
 public:
  using FreshThreads::FreshThreads;
  void parallel_for(size_t count, Task task, void* closure) override {
    std::thread([&] { FreshThreads::parallel_for(count, task, closure); }).join();
  }
};

}  // namespace tidl::test
