#pragma once

#include <thread>
#include <vector>

#include "runtime/thread_pool.h"

namespace tidl {

// Stands in for ONNX Runtime's pool. Its threads last for one run.
class FreshThreads : public ThreadPool {
 public:
  explicit FreshThreads(size_t count) : count_(count) {}
  size_t max_threads() const override { return count_; }
  void parallel_for(size_t count, Task task, void* closure) override {
    std::vector<std::jthread> threads;
    for (size_t index = 1; index < count; ++index) threads.emplace_back(task, closure, index);
    if (count > 0) task(closure, 0);
  }

 private:
  size_t count_;
};

}  // namespace tidl
