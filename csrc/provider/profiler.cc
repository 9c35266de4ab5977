#include "provider/profiler.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

#include "provider/log.h"

namespace tidl {

using namespace ort;

class Profile {
 public:
  using Clock = std::chrono::steady_clock;

  struct Event {
    std::string name, kind, method;
    size_t subgraph;
    int32_t thread;
    Clock::time_point start, end;
  };

  void start(std::chrono::nanoseconds elapsed) {
    const std::lock_guard lock(mutex_);
    origin_ = Clock::now() - elapsed;
    events_.clear();
  }

  void add(Event event) {
    const std::lock_guard lock(mutex_);
    if (events_.size() < kMaxEvents) events_.push_back(std::move(event));
  }

  // Tools count subgraphs by the events that have the argument "provider", so layers have none.
  void hand_over(OrtProfilingEventsContainer* container) {
    const std::lock_guard lock(mutex_);
    for (const Event& event : std::exchange(events_, {})) {
      const std::string subgraph = std::to_string(event.subgraph);
      const Text keys[] = {"subgraph", "kind", "method"};
      const Text values[] = {subgraph.c_str(), event.kind.c_str(), event.method.c_str()};
      const int64_t start = microseconds(event.start), duration = microseconds(event.end) - start;
      const Owned<OrtProfilingEvent, ReleaseProfilingEvent> made(
          CreateProfilingEvent.get(kKernelEvent, getpid(), event.thread, plain(event.name).c_str(), start, duration,
                                   keys, values, std::size(keys)));
      const OrtProfilingEvent* handle = made.get();
      ProfilingEventsContainer_AddEvents(container, &handle, 1);
    }
  }

 private:
  static constexpr size_t kMaxEvents = 1'000'000;  // ONNX Runtime's limit for its own.

  // ONNX Runtime writes names into its JSON as they are.
  static std::string plain(std::string_view name) {
    std::string text = printable(name);
    std::ranges::replace_if(text, [](char c) { return c == '"' || c == '\\'; }, '?');
    return text;
  }

  int64_t microseconds(Clock::time_point time) const { return (time - origin_) / std::chrono::microseconds(1); }

  std::mutex mutex_;
  Clock::time_point origin_;
  std::vector<Event> events_;
};

namespace {

// ONNX Runtime starts a node's event, computes the node and stops the event on one thread. The pointer is weak in
// case a failure skips the last step.
thread_local std::weak_ptr<Profile> current;

struct Profiler {
  static Profiler& of(OrtEpProfilerImpl* self) { return decltype(handle)::object_of(self); }

  Handle<EpProfilerImpl, Profiler> handle{{}, this};
  std::shared_ptr<Profile> profile = std::make_shared<Profile>();
};

}  // namespace

OrtEpProfilerImpl* make_profiler() {
  auto* profiler = new Profiler;
  EpProfilerImpl& functions = profiler->handle.functions;
  functions.Release = [](OrtEpProfilerImpl* self) { delete &Profiler::of(self); };
  functions.StartProfiling = [](OrtEpProfilerImpl* self, int64_t elapsed) {
    return guarded([&] { Profiler::of(self).profile->start(std::chrono::nanoseconds(elapsed)); });
  };
  functions.StartEvent = [](OrtEpProfilerImpl* self, uint64_t) {
    return guarded([&] { current = Profiler::of(self).profile; });
  };
  functions.StopEvent = [](OrtEpProfilerImpl*, uint64_t, const OrtProfilingEvent*) {
    return guarded([] { current.reset(); });
  };
  functions.EndProfiling = [](OrtEpProfilerImpl* self, OrtProfilingEventsContainer* container) {
    return guarded([&] { Profiler::of(self).profile->hand_over(container); });
  };
  return reinterpret_cast<OrtEpProfilerImpl*>(&profiler->handle);
}

std::shared_ptr<Profile> current_profile() { return current.lock(); }

ProfiledRun::ProfiledRun(Profile& profile, size_t subgraph, const GraphDef& graph)
    : profile_(profile), subgraph_(subgraph), graph_(graph), thread_(syscall(SYS_gettid)) {}

void ProfiledRun::layer_done(size_t index, double seconds, std::span<const TensorView>) {
  const Profile::Clock::time_point end = Profile::Clock::now();
  const auto start = end - std::chrono::duration_cast<Profile::Clock::duration>(std::chrono::duration<double>(seconds));
  const LayerDef& layer = graph_.layers[index];
  profile_.add({layer.name, layer.kind, plan_->layers[index].job.method, subgraph_, thread_, start, end});
}

}  // namespace tidl
