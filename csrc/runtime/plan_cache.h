#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "runtime/loaded_graph.h"
#include "runtime/plan.h"

namespace tidl {

// The plans used most recently, found by the inputs' shapes and by the elements of those inputs that decide a shape.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 16;

  explicit PlanCache(const LoadedGraph& loaded) : loaded_(loaded) {}
  std::shared_ptr<const Plan> get(std::span<const Input> inputs);

 private:
  bool matches(const Plan& plan, std::span<const Input> inputs) const;
  std::shared_ptr<const Plan> find(std::span<const Input> inputs);

  const LoadedGraph& loaded_;
  std::mutex mutex_;
  std::list<std::shared_ptr<const Plan>> plans_;  // The most recent first.
};

}  // namespace tidl
