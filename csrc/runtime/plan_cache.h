#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "runtime/loaded_graph.h"
#include "runtime/plan.h"

namespace tidl {

// The plans used most recently, found by the inputs' shapes and by the elements of those inputs that decide a shape.
// Those of later stages are found by the plan before them and the numbers of rows, of which there are many more.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 16;
  static constexpr size_t kLaterCapacity = 256, kLaterBytes = 16 << 20;

  explicit PlanCache(const LoadedGraph& loaded) : loaded_(loaded) {}
  std::shared_ptr<const Plan> get(std::span<const Input> inputs);
  std::shared_ptr<const Plan> get_next(const Plan& earlier, std::span<const int64_t> rows_found);

 private:
  struct Later {
    uint64_t earlier;
    std::vector<int64_t> rows_found;
    std::shared_ptr<const Plan> plan;
    size_t bytes;
  };

  std::shared_ptr<const Plan> numbered(Plan plan);
  std::shared_ptr<const Plan> find_next(const Plan& earlier, std::span<const int64_t> rows_found);
  bool matches(const Plan& plan, std::span<const Input> inputs) const;
  std::shared_ptr<const Plan> find(std::span<const Input> inputs);

  const LoadedGraph& loaded_;
  std::mutex mutex_;
  std::list<std::shared_ptr<const Plan>> plans_;  // The most recent first, in both lists.
  std::list<Later> later_;
  size_t later_bytes_ = 0;
  std::atomic<uint64_t> serials_ = 0;
};

}  // namespace tidl
