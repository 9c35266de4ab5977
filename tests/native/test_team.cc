#include <doctest/doctest.h>

#include <algorithm>
#include <cfenv>
#include <cfloat>
#include <cstring>
#include <latch>

#include "pools.h"
#include "runtime/team.h"

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

namespace tidl::test {
namespace {

template <class Body>
void parallel(Team& team, int64_t count, const Body& body) {
  Run{{}, {}, nullptr, team}.parallel(count, body);
}

// Each round reads what any thread wrote in the one before, so a missing barrier shows, at least under the sanitizer.
void check_rounds(ThreadPool* pool) {
  constexpr int kRounds = 300;
  constexpr size_t kScratch = 100;
  Team team;
  std::vector<int> before(100), after(100);
  std::atomic<int> faults = 0;
  team.run_on(pool, kScratch, [&] {
    for (int round = 0; round < kRounds; ++round) {
      const int64_t count = round % 100;
      std::ranges::fill(after, 0);
      parallel(team, count, [&](int64_t index, std::byte* scratch) {
        std::memset(scratch, static_cast<int>(index), kScratch);
        if (index % 7 == 0) std::this_thread::yield();
        faults += std::count(scratch, scratch + kScratch, std::byte(index)) != kScratch;
        faults += reinterpret_cast<uintptr_t>(scratch) % kAlignment != 0;
        faults += count > 1 && before[index / 2] != 1;
        ++after[index];
      });
      faults += std::count(after.begin(), after.end(), 1) != count;
      before.swap(after);
    }
  });
  CHECK(faults == 0);
}

TEST_CASE("every task runs once, with scratch of its own") {
  check_rounds(nullptr);
  for (const size_t threads : {0, 1, 2, 3, 9}) {
    ThreadedPool pool(threads);
    check_rounds(&pool);
  }
}

TEST_CASE("a pool that runs its tasks serially is entered once and suffices") {
  SerialPool pool;
  check_rounds(&pool);
  CHECK(pool.entries == 1);
}

TEST_CASE("helpers join a layer that has begun, and then start on their own contiguous share") {
  ThreadedPool pool(3);
  Team team;
  std::vector<std::byte*> scratch_of_task(3);
  team.run_on(&pool, 1, [&] {
    for (int round = 0; round < 2; ++round) {
      std::latch all_inside(3);
      parallel(team, 3, [&](int64_t index, std::byte* scratch) {
        scratch_of_task[index] = scratch;
        all_inside.arrive_and_wait();
      });
    }
  });
  CHECK(scratch_of_task[0] < scratch_of_task[1]);
  CHECK(scratch_of_task[1] < scratch_of_task[2]);
}

TEST_CASE("the leader's exception reaches the caller, and the team can run again") {
  ThreadedPool pool(3);
  Team team;
  CHECK_THROWS_WITH_AS(team.run_on(&pool, 0, [] { fail("bad index"); }), "bad index", Error);
  bool ran = false;
  team.run_on(&pool, 0, [&] { ran = true; });
  CHECK(ran);
}

TEST_CASE("a pool that drops its tasks is an error, not a result") {
  struct : ThreadPool {
    size_t max_threads() const override { return 2; }
    void parallel_for(size_t, Task, void*) override {}
  } broken;
  CHECK_THROWS_AS(Team().run_on(&broken, 0, [] {}), Error);
}

bool rounds_to_nearest_and_keeps_subnormals() {
  volatile float one = 1;
  volatile float least_normal = FLT_MIN;
  volatile float subnormal = least_normal / 2;
  return one + FLT_EPSILON / 4 == 1 && subnormal * 2 == FLT_MIN;
}

TEST_CASE("the host's float settings apply to no thread of a run, and are restored") {
  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
  ThreadedPool pool(2);  // New threads inherit the settings.
  Team team;
  std::atomic<int> standard = 0;
  team.run_on(nullptr, 0, [&] { standard += rounds_to_nearest_and_keeps_subnormals(); });
  team.run_on(&pool, 0, [&] {
    std::latch both_inside(2);
    parallel(team, 2, [&](int64_t, std::byte*) {
      both_inside.arrive_and_wait();
      standard += rounds_to_nearest_and_keeps_subnormals();
    });
  });
  const bool restored = !rounds_to_nearest_and_keeps_subnormals();
  std::fesetenv(&saved);
  CHECK(standard == 3);
  CHECK(restored);
}

}  // namespace
}  // namespace tidl::test
