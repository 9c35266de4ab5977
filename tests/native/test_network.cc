#include <doctest/doctest.h>

#include <algorithm>

#include "allocations.h"
#include "pools.h"
#include "runtime/network.h"
#include "runtime/plan_cache.h"

namespace tidl::test {
namespace {

// Converts a vector to bytes and back, which keeps numbers up to 255.
GraphDef round_trip() {
  return {{{"x", {}, {-1}, {}}, {"codes", {DType::u8, {1.0f}, {0}}, {-1}, {}}, {"y", {}, {-1}, {}}},
          {{"elementwise", "store", {0}, {1}, {}}, {"elementwise", "load", {1}, {2}, {}}},
          {0},
          {2}};
}

struct Frame {
  explicit Frame(int64_t size, float value = 7) : size(size), x(size, value), y(size) {}

  bool survives(const Network& network, ThreadPool* pool = nullptr) {
    const Input inputs[] = {{{&size, 1}, x.data()}};
    void* const outputs[] = {y.data()};
    std::ranges::fill(y, -1.0f);
    network.run(*network.plan(inputs), inputs, [&](const auto&) { return std::span(outputs); }, pool);
    return x == y;
  }

  int64_t size;
  std::vector<float> x;
  std::vector<float> y;
};

std::shared_ptr<const Plan> plan_for(const Network& network, int64_t size) {
  const Input inputs[] = {{{&size, 1}, nullptr}};
  return network.plan(inputs);
}

TEST_CASE("a steady run allocates nothing, even between two sizes") {
  const Network network(round_trip(), select_kernels());
  SerialPool pool;
  Frame small(100), large(100000);
  REQUIRE((small.survives(network, &pool) && large.survives(network, &pool)));
  const int64_t before = allocations.count;
  const bool survived = small.survives(network, &pool) && large.survives(network, &pool);
  const int64_t after = allocations.count;
  CHECK(survived);
  CHECK(after == before);
}

TEST_CASE("float inputs and outputs stay in the caller's buffers") {
  const Network network(round_trip(), select_kernels());
  const auto plan = plan_for(network, 6400);
  CHECK(plan->tensors[0].place.region == Place::Region::input);
  CHECK(plan->tensors[2].place.region == Place::Region::output);
  CHECK(plan->arena_bytes == 6400);
}

TEST_CASE("the plan cache drops the plan used longest ago") {
  const Network network(round_trip(), select_kernels());
  const std::weak_ptr<const Plan> used = plan_for(network, 1000);
  const std::weak_ptr<const Plan> unused = plan_for(network, 1001);
  for (size_t size = 1; size < PlanCache::kCapacity; ++size) {
    CHECK(!unused.expired());
    CHECK(plan_for(network, 1000) == used.lock());
    plan_for(network, size);
  }
  CHECK(unused.expired());
  CHECK(!used.expired());
}

TEST_CASE("the plan cache keeps fewer large plans") {
  const Network network(round_trip(), select_kernels());
  const std::weak_ptr<const Plan> first = plan_for(network, PlanCache::kMostBytes);
  for (size_t more = 1; more <= PlanCache::kLeastCapacity; ++more) {
    CHECK(!first.expired());
    plan_for(network, PlanCache::kMostBytes + more);
  }
  CHECK(first.expired());
}

TEST_CASE("runs of many sizes may share a network") {
  const Network network(round_trip(), select_kernels());
  std::atomic<int> faults = 0;
  std::vector<std::jthread> callers;
  for (int caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&, caller] {
      ThreadedPool pool(caller % 3 + 1);
      for (int run = 0; run < 40; ++run) faults += !Frame(run % 20 * 3000, caller).survives(network, &pool);
    });
  }
  callers.clear();
  CHECK(faults == 0);
}

TEST_CASE("any allocation may fail: that is an Error, and the network works afterwards") {
  int failures = 0;
  for (bool failed = true; failed; failures += failed) {
    GraphDef graph = round_trip();
    const Kernels& kernels = select_kernels();
    Frame frame(5000);
    std::optional<Network> network;
    const int64_t failing = allocations.failing = allocations.count + failures;
    try {
      const bool survived = frame.survives(network.emplace(std::move(graph), kernels));
      failed = allocations.count > failing;
      allocations.failing = -1;
      CHECK(survived);
    } catch (const Error& error) {
      CHECK(std::string_view(error.what()).find("out of memory") != std::string_view::npos);
    }
    if (network) CHECK(frame.survives(*network));
  }
  CHECK(failures > 20);
}

}  // namespace
}  // namespace tidl::test
