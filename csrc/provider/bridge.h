// The way to Python, where the compiler is. The library has no link to Python: tidl_ep/_bridge.py hands it a callback.
// A request is a verb and a list of items, and so is an answer. An item is a tensor, or else a record in the
// `key=value` text of the artifacts (runtime/key_values.h).
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "provider/host_graph.h"
#include "provider/log.h"
#include "runtime/key_values.h"

namespace tidl::bridge {

using Tensors = std::span<const HostTensor>;
using Receiver = std::function<void(Tensors)>;

HostTensor from_record(std::string_view text);
KeyValues to_record(const HostTensor& item);

// Has Python act for `session`. `receive` sees the answer while Python keeps it alive. Throws Error for a refusal.
// Returns false if Ctrl-C cut it short.
[[nodiscard]] bool call(const void* session, const char* verb, Tensors arguments, const Log& log,
                        const Receiver& receive = {});

// Keeps a session's reply for its caller to fetch on this thread.
void leave(std::string reply);
// Empty if none was left. Valid until the thread's next call.
const char* take();

}  // namespace tidl::bridge
