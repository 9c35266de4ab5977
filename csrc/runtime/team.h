// The threads of one run.
//
// Entering the host's pool costs microseconds, as much as a small layer, so a run enters it once. The first thread to
// arrive leads: it runs the layers and deals out their tasks. Later ones help until the run ends. The leader waits only
// for tasks that have been started, never for a thread, so helpers may come late or not at all.
#pragma once

#include <atomic>
#include <exception>
#include <vector>

#include "ops/layer.h"
#include "runtime/buffer.h"
#include "runtime/thread_pool.h"

namespace tidl {

class Team final : public Workers {
 public:
  // Calls `lead` once, on one of the pool's threads if there is a pool, and passes on what it throws.
  template <class Lead>
  void run_on(ThreadPool* pool, size_t thread_scratch, const Lead& lead) {
    assemble(pool, thread_scratch, [](const void* closure) { (*static_cast<const Lead*>(closure))(); }, &lead);
  }

  // For the leader only.
  void run(int64_t count, Task task, const void* closure) override;

 private:
  // Some CPUs fetch cache lines in pairs.
  static constexpr size_t kApart = 128;

  // The unclaimed tasks of one member. Each layer is dealt out in the same order, so a thread tends to read the rows
  // that it wrote itself. The owner claims from the front, and those who have finished their own from the back.
  //
  // A cache line can take 200 ns from one core to another, so all that starts a helper lies in the one that it watches.
  struct alignas(kApart) Share {
    struct alignas(uint64_t) Range {
      uint32_t begin;
      uint32_t end;
    };
    Range claim(bool from_front);

    std::atomic<Range> range{};
    Task task = nullptr;  // Read only under a claim, which keeps the leader from changing it.
    std::atomic<const void*> closure{nullptr};
    alignas(kApart) std::atomic<int64_t> finished{0};  // By this member, of anyone's tasks, in the whole run.
  };

  void assemble(ThreadPool* pool, size_t thread_scratch, void (*lead)(const void*), const void* closure);
  void arrive();
  void help(size_t member);
  void work(size_t member);
  int64_t finished() const;
  std::byte* scratch_of(size_t member) const { return scratch_.data() + member * scratch_stride_; }

  void (*lead_)(const void*) = nullptr;
  const void* lead_closure_ = nullptr;
  std::exception_ptr failure_;
  std::vector<Share> shares_;
  Buffer scratch_;
  size_t scratch_stride_ = 0;
  std::atomic<size_t> members_{0};
  std::atomic<bool> ended_{false};
  alignas(kApart) int64_t dealt_ = 0;
};

}  // namespace tidl
