#include "runtime/plan_cache.h"

#include <algorithm>
#include <cstring>

#include "runtime/float_environment.h"
#include "runtime/planner.h"

namespace tidl {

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
  auto plan = std::make_shared<const Plan>(make_plan(loaded_, inputs));
  lock.lock();

  if (auto earlier = find(inputs)) return earlier;
  if (plans_.size() == kCapacity) plans_.pop_back();
  return plans_.emplace_front(std::move(plan));
}

}  // namespace tidl
