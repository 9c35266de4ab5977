#include "runtime/plan_cache.h"

#include <algorithm>
#include <cstring>

#include "runtime/batches.h"
#include "runtime/float_environment.h"
#include "runtime/planner.h"

namespace tidl {
namespace {

size_t bytes_held_by(const LoadedGraph& loaded, const Plan& plan) {
  size_t bytes = plan.tensors.size() * sizeof(PlannedTensor) + plan.layers.size() * sizeof(PlannedLayer);
  for (size_t tensor = 0; tensor < plan.tensors.size(); ++tensor) {
    const bool is_value = plan.tensors[tensor].place.region == Place::Region::value;
    if (is_value && !loaded.graph.tensors[tensor].constant) bytes += plan.tensors[tensor].bytes;
  }
  return bytes;
}

}  // namespace

std::shared_ptr<const Plan> PlanCache::numbered(Plan plan) {
  plan.serial = ++serials_;
  return std::make_shared<const Plan>(std::move(plan));
}

bool PlanCache::matches(const Plan& plan, std::span<const Input> inputs) const {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const PlannedTensor& planned = plan.tensors[loaded_.graph.inputs[index]];
    if (!std::ranges::equal(planned.shape, inputs[index].shape)) return false;
    if (planned.place.region != Place::Region::value || planned.bytes == 0) continue;
    if (std::memcmp(plan.values[planned.place.index].data.get(), inputs[index].data, planned.bytes) != 0) return false;
  }
  return true;
}

std::shared_ptr<const Plan> PlanCache::find(std::span<const Input> inputs) {
  const auto found = std::ranges::find_if(plans_, [&](const auto& plan) { return matches(*plan, inputs); });
  if (found == plans_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found);
  return plans_.front();
}

std::shared_ptr<const Plan> PlanCache::get(std::span<const Input> inputs) {
  const size_t expected = loaded_.graph.inputs.size();
  require(inputs.size() == expected, "the graph takes ", expected, " inputs, not ", inputs.size());
  std::unique_lock lock(mutex_);
  if (auto plan = find(inputs)) return plan;

  lock.unlock();  // Runs that have their plan need not wait for this one.
  const StandardFloatEnvironment environment;
  Plan whole = make_plan(loaded_, inputs);
  if (auto single = plan_for_one_frame(loaded_, whole, inputs)) whole.one_frame = numbered(std::move(*single));
  auto plan = numbered(std::move(whole));
  lock.lock();

  if (auto earlier = find(inputs)) return earlier;
  if (plans_.size() == kCapacity) plans_.pop_back();
  return plans_.emplace_front(std::move(plan));
}

std::shared_ptr<const Plan> PlanCache::find_next(const Plan& earlier, std::span<const int64_t> rows_found) {
  const auto found = std::ranges::find_if(later_, [&](const Later& later) {
    return later.earlier == earlier.serial && std::ranges::equal(later.rows_found, rows_found);
  });
  if (found == later_.end()) return nullptr;
  later_.splice(later_.begin(), later_, found);
  return found->plan;
}

std::shared_ptr<const Plan> PlanCache::get_next(const Plan& earlier, std::span<const int64_t> rows_found) {
  std::unique_lock lock(mutex_);
  if (auto plan = find_next(earlier, rows_found)) return plan;

  lock.unlock();
  const StandardFloatEnvironment environment;
  const auto plan = numbered(make_next_plan(loaded_, earlier, rows_found));
  const size_t bytes = bytes_held_by(loaded_, *plan);
  lock.lock();

  if (auto sooner = find_next(earlier, rows_found)) return sooner;
  later_.push_front({earlier.serial, {rows_found.begin(), rows_found.end()}, plan, bytes});
  later_bytes_ += bytes;
  // One run's plans always fit, or a steady run would plan again and again.
  while (later_.size() > loaded_.stages.size() && (later_.size() > kLaterCapacity || later_bytes_ > kLaterBytes)) {
    later_bytes_ -= later_.back().bytes;
    later_.pop_back();
  }
  return plan;
}

}  // namespace tidl
