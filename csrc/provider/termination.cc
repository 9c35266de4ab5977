#include "provider/termination.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

namespace tidl {
namespace {

using namespace ort;

thread_local const unsigned char* current_flag = nullptr;

// The C API sets the flag but cannot read it. So set it in options of our own, and see which byte changes. Unless
// exactly one goes from 0 to 1, this ONNX Runtime keeps the flag in some other way, and it is left alone.
std::optional<size_t> find_flag() {
  // The flag follows two numbers and a string, and a hash map follows the flag, so the object is larger than this.
  using Bytes = std::array<unsigned char, 64>;
  const Owned<OrtRunOptions, ReleaseRunOptions> options(CreateRunOptions.get());
  Bytes before, after;
  std::memcpy(before.data(), options.get(), before.size());
  RunOptionsSetTerminate(options.get());
  std::memcpy(after.data(), options.get(), after.size());
  const size_t offset = std::ranges::mismatch(before, after).in1 - before.begin();
  if (offset == before.size() || before[offset] != 0) return std::nullopt;
  before[offset] = 1;
  return before == after ? std::optional(offset) : std::nullopt;
}

}  // namespace

void Termination::run_started(const OrtRunOptions* options) {
  static const std::optional<size_t> offset = find_flag();
  current_flag = options && offset ? reinterpret_cast<const unsigned char*>(options) + *offset : nullptr;
}

void Termination::run_ended() { current_flag = nullptr; }

Termination Termination::of_this_thread() { return Termination(current_flag); }

}  // namespace tidl
