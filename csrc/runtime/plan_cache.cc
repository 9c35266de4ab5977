#include "runtime/plan_cache.h"

#include <algorithm>
#include <cstring>

#include "runtime/batches.h"
#include "runtime/float_environment.h"
#include "runtime/planner.h"

namespace tidl {
namespace {

// Jobs do not tell their size. Their tables grow with a row of their tensors, for which a share of the arena stands.
size_t bytes_held_by(const LoadedGraph& loaded, const Plan& plan) {
  constexpr size_t kJobBytes = 1024, kArenaShare = 8;
  size_t bytes = plan.tensors.size() * sizeof(PlannedTensor) + plan.layers.size() * sizeof(PlannedLayer);
  bytes += (plan.end_layer - plan.first_layer) * kJobBytes + plan.arena_bytes / kArenaShare;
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

template <class Matches>
std::shared_ptr<const Plan> PlanCache::Recent::find(const Matches& matches) {
  const auto found = std::ranges::find_if(entries_, matches);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->plan;
}

void PlanCache::Recent::add(Entry entry, const LoadedGraph& loaded) {
  bytes_ += entry.bytes = bytes_held_by(loaded, *entry.plan);
  entries_.push_front(std::move(entry));
  // One run's plans always fit, or a steady run would plan again and again.
  const size_t least = std::max(kLeastCapacity, loaded.stages.size());
  while (entries_.size() > least && (entries_.size() > kCapacity || bytes_ > kMostBytes)) {
    bytes_ -= entries_.back().bytes;
    entries_.pop_back();
  }
}

std::shared_ptr<const Plan> PlanCache::get(std::span<const Input> inputs) {
  const size_t expected = loaded_.graph.inputs.size();
  require(inputs.size() == expected, "the graph takes ", expected, " inputs, not ", inputs.size());
  const auto suits = [&](const Entry& entry) { return matches(*entry.plan, inputs); };
  std::unique_lock lock(mutex_);
  if (auto plan = first_.find(suits)) return plan;

  lock.unlock();  // Runs that have their plan need not wait for this one.
  const StandardFloatEnvironment environment;
  Plan whole = make_plan(loaded_, inputs);
  if (auto single = plan_for_one_frame(loaded_, whole, inputs)) whole.one_frame = numbered(std::move(*single));
  auto plan = numbered(std::move(whole));
  lock.lock();

  if (auto sooner = first_.find(suits)) return sooner;
  first_.add({plan}, loaded_);
  return plan;
}

std::shared_ptr<const Plan> PlanCache::get_next(const Plan& earlier, std::span<const int64_t> rows_found) {
  const auto suits = [&](const Entry& entry) {
    return entry.earlier == earlier.serial && std::ranges::equal(entry.rows_found, rows_found);
  };
  std::unique_lock lock(mutex_);
  if (auto plan = later_.find(suits)) return plan;

  lock.unlock();
  const StandardFloatEnvironment environment;
  const auto plan = numbered(make_next_plan(loaded_, earlier, rows_found));
  lock.lock();

  if (auto sooner = later_.find(suits)) return sooner;
  later_.add({plan, earlier.serial, {rows_found.begin(), rows_found.end()}}, loaded_);
  return plan;
}

}  // namespace tidl
