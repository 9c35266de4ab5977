#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "runtime/loaded_graph.h"
#include "runtime/plan.h"

namespace tidl {

// The plans used most recently, found by the inputs' shapes and by the elements of those inputs that decide a shape.
// Those of later stages are found by the plan before them and the numbers of rows.
class PlanCache {
 public:
  // Of each of the two kinds. Text has a new length at every call, and so needs many small plans.
  static constexpr size_t kCapacity = 256, kMostBytes = 32 << 20;
  static constexpr size_t kLeastCapacity = 16;  // However large they are.

  explicit PlanCache(const LoadedGraph& loaded) : loaded_(loaded) {}
  std::shared_ptr<const Plan> get(std::span<const Input> inputs);
  std::shared_ptr<const Plan> get_next(const Plan& earlier, std::span<const int64_t> rows_found);

 private:
  struct Entry {
    std::shared_ptr<const Plan> plan;
    uint64_t earlier = 0;
    std::vector<int64_t> rows_found = {};
    size_t bytes = 0;
  };

  // The most recent first.
  class Recent {
   public:
    template <class Matches>
    std::shared_ptr<const Plan> find(const Matches& matches);
    void add(Entry entry, const LoadedGraph& loaded);

   private:
    std::list<Entry> entries_;
    size_t bytes_ = 0;
  };

  std::shared_ptr<const Plan> numbered(Plan plan);
  bool matches(const Plan& plan, std::span<const Input> inputs) const;

  const LoadedGraph& loaded_;
  std::mutex mutex_;
  Recent first_, later_;
  std::atomic<uint64_t> serials_ = 0;
};

}  // namespace tidl
