#include "runtime/team.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "runtime/float_environment.h"

namespace tidl {
namespace {

constexpr size_t kMaxThreads = 256;

// Spins through the usual short wait, then lets other threads have the core: one of them may be the one awaited.
template <class Condition>
void wait_until(const Condition& condition) {
  constexpr int kSpins = 2000;  // Some tens of microseconds.
  for (int spins = 0; spins < kSpins; ++spins) {
    if (condition()) return;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // `yield` takes no time on most cores.
#endif
  }
  while (!condition()) std::this_thread::yield();
}

}  // namespace

// Takes a fraction of what is left: few claims for many tiny tasks, and single tasks near the end for balance.
Team::Share::Range Team::Share::claim(bool from_front) {
  Range left = range.load(std::memory_order_relaxed);
  while (left.begin < left.end) {
    const uint32_t count = std::max<uint32_t>(1, (left.end - left.begin) / 4);
    const uint32_t cut = from_front ? left.begin + count : left.end - count;
    const Range front{left.begin, cut};
    const Range back{cut, left.end};
    if (range.compare_exchange_weak(left, from_front ? back : front, std::memory_order_acquire,
                                    std::memory_order_relaxed)) {
      return from_front ? front : back;
    }
  }
  return {};
}

void Team::assemble(ThreadPool* pool, size_t thread_scratch, void (*lead)(const void*), const void* closure) {
  const size_t threads = pool ? std::clamp<size_t>(pool->max_threads(), 1, kMaxThreads) : 1;
  scratch_stride_ = round_up(thread_scratch + kSlack, kApart);
  if (scratch_.size() < threads * scratch_stride_) scratch_ = Buffer(threads * scratch_stride_);
  if (shares_.size() < threads) shares_ = std::vector<Share>(threads);
  for (Share& share : shares_) share.finished.store(0, std::memory_order_relaxed);
  dealt_ = 0;
  lead_ = lead;
  lead_closure_ = closure;
  members_.store(0, std::memory_order_relaxed);
  ended_.store(false, std::memory_order_relaxed);

  if (threads == 1) {
    arrive();
  } else {
    pool->parallel_for(threads, [](void* team, size_t) { static_cast<Team*>(team)->arrive(); }, this);
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  require(ended_.load(std::memory_order_relaxed), "the thread pool did not run its tasks");
}

void Team::arrive() {
  if (ended_.load(std::memory_order_relaxed)) return;
  const StandardFloatEnvironment environment;
  if (const size_t member = members_.fetch_add(1, std::memory_order_relaxed)) return help(member);
  try {
    lead_(lead_closure_);
  } catch (...) {
    failure_ = std::current_exception();
  }
  ended_.store(true, std::memory_order_relaxed);
}

void Team::help(size_t member) {
  const Share& own = shares_[member];
  const auto is_needed = [&] {
    const Share::Range left = own.range.load(std::memory_order_relaxed);
    return left.begin < left.end || ended_.load(std::memory_order_relaxed);
  };
  do {
    __builtin_prefetch(own.closure.load(std::memory_order_relaxed));
    work(member);
    wait_until(is_needed);
  } while (!ended_.load(std::memory_order_relaxed));
}

void Team::work(size_t member) {
  const size_t members = members_.load(std::memory_order_relaxed);
  std::atomic<int64_t>& finished = shares_[member].finished;
  for (size_t distance = 0; distance < members; ++distance) {
    Share& share = shares_[(member + distance) % members];
    int64_t count = 0;
    for (Share::Range claimed; claimed = share.claim(distance == 0), claimed.begin < claimed.end;) {
      const Task task = share.task;
      const void* const closure = share.closure.load(std::memory_order_relaxed);
      for (int64_t index = claimed.begin; index < claimed.end; ++index) task(closure, index, scratch_of(member));
      count += claimed.end - claimed.begin;
    }
    // Said at once, since looking into the next share takes as long as a small task.
    if (count > 0) finished.fetch_add(count, std::memory_order_release);
  }
}

int64_t Team::finished() const {
  int64_t total = 0;
  for (size_t member = 0, members = members_.load(std::memory_order_relaxed); member < members; ++member) {
    total += shares_[member].finished.load(std::memory_order_acquire);
  }
  return total;
}

void Team::run(int64_t count, Task task, const void* closure) {
  if (count <= 1 || count > UINT32_MAX || shares_.size() == 1) {
    for (int64_t index = 0; index < count; ++index) task(closure, index, scratch_of(0));
    return;
  }
  const int64_t members = members_.load(std::memory_order_relaxed);
  const auto boundary = [&](int64_t member) { return static_cast<uint32_t>(divide_up(count * member, members)); };
  for (int64_t member = 0; member < members; ++member) {
    Share& share = shares_[member];
    share.task = task;
    share.closure.store(closure, std::memory_order_relaxed);
    share.range.store({boundary(member), boundary(member + 1)}, std::memory_order_release);
  }
  dealt_ += count;
  work(0);
  wait_until([&] { return finished() == dealt_; });
}

}  // namespace tidl
