#include "provider/bridge.h"

#include <atomic>
#include <exception>
#include <utility>

#include "base/error.h"

namespace tidl::bridge {
namespace {

// These declarations have twins in tidl_ep/_bridge.py.
struct Item {
  int64_t type;
  const int64_t* shape;
  size_t rank;
  const std::byte* data;
  size_t bytes;
};

enum Answer { kResult, kRefusal, kNote, kWarning, kInterruption };

struct Call;
using Handler = void (*)(Call* call, const void* session, const char* verb, const Item* items, size_t count);

struct Functions {
  const char* version;
  void (*set_handler)(Handler handler);
  void (*answer)(Call* call, int kind, const Item* items, size_t count);
  const char* (*take)();
};

struct Call {
  const Log& log;
  const Receiver& receive;
  bool answered = false;
  std::exception_ptr failure = nullptr;
};

std::atomic<Handler> python = nullptr;
thread_local std::string left, taken;

void answer(Call* call, int kind, const Item* items, size_t count) {
  try {
    std::vector<HostTensor> tensors;
    for (const Item& item : std::span(items, count)) {
      tensors.push_back({static_cast<int>(item.type), {item.shape, item.rank}, {item.data, item.bytes}});
    }
    call->answered = kind == kResult || kind == kRefusal;
    if (kind == kResult && call->receive) call->receive(tensors);
    if (kind == kRefusal) fail(to_record(tensors.at(0)).text("text"));
    if (kind == kNote) call->log.note(to_record(tensors.at(0)).text("text"));
    if (kind == kWarning) call->log.warn(to_record(tensors.at(0)).text("text"));
  } catch (...) {
    call->failure = std::current_exception();
  }
}

}  // namespace

HostTensor from_record(std::string_view text) { return {ort::kText, {}, std::as_bytes(std::span(text))}; }

KeyValues to_record(const HostTensor& item) {
  return KeyValues({reinterpret_cast<const char*>(item.bytes.data()), item.bytes.size()});
}

bool call(const void* session, const char* verb, Tensors arguments, const Log& log, const Receiver& receive) {
  const Handler handler = python;
  require(handler != nullptr, "compiling needs a running Python that has imported tidl_ep");
  std::vector<Item> items;
  for (const HostTensor& tensor : arguments) {
    items.push_back({tensor.type, tensor.shape.data(), tensor.shape.size(), tensor.bytes.data(), tensor.bytes.size()});
  }
  Call call{log, receive};
  handler(&call, session, verb, items.data(), items.size());
  if (call.failure) std::rethrow_exception(call.failure);
  return call.answered;
}

void leave(std::string reply) { left = std::move(reply); }

const char* take() { return (taken = std::exchange(left, {})).c_str(); }

extern "C" [[gnu::visibility("default")]] const void* TidlEpBridge() {
  static constexpr Functions kFunctions = {TIDL_VERSION, [](Handler handler) { python = handler; }, answer, take};
  return &kFunctions;
}

}  // namespace tidl::bridge
