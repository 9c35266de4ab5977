// The functions of tidl_provider_factory.h, for programs that link to this library and to ONNX Runtime.

#include <dlfcn.h>

#include <algorithm>
#include <cfloat>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "provider/bridge.h"
#include "provider/provider.h"

#define TIDL_EP_BUILDING_LIBRARY
#pragma GCC visibility push(default)
#include <onnxruntime/core/providers/tidl/tidl_provider_factory.h>
// Weak, because Python's ONNX Runtime loads this library without exporting it.
extern "C" [[gnu::weak]] const OrtApiBase* OrtGetApiBase();
#pragma GCC visibility pop

namespace tidl {
namespace {

using namespace ort;

constexpr uint64_t kMark = 0x7469646c'2d657021;
constexpr int kMaxDebugLevel = 6;

struct InvalidArgument {
  std::string message;
};

void expect(bool condition, const std::string& message) {
  if (!condition) throw InvalidArgument{message};
}

// TI's examples ignore every status, and would go on to run on the CPU provider. So a failure is also printed.
template <class Body>
Status reported(const char* function, const Body& body) noexcept {
  if (!OrtGetApiBase) {
    std::fprintf(stderr, "tidl-ep: %s needs ONNX Runtime; link the program to libonnxruntime.so\n", function);
    std::abort();  // There is nothing to make a status with.
  }
  Status status = nullptr;
  try {
    [[maybe_unused]] static const bool connected = (connect(OrtGetApiBase()), true);
    if (const Status silent = body()) return silent;
  } catch (const InvalidArgument& error) {
    status = CreateStatus.unchecked(kInvalidArgument, ("tidl-ep: " + error.message).c_str());
  } catch (...) {
    status = current_failure();
  }
  if (status) std::fprintf(stderr, "%s (in %s)\n", printable(GetErrorMessage(status)).c_str(), function);
  return status;
}

template <size_t Size>
std::string text_in(const char (&field)[Size]) {
  const size_t length = strnlen(field, Size);
  expect(length < Size, "a text in the options has no end; call OrtSessionOptionsInitialize_Tidl first");
  return {field, length};
}

// The oldest programs take the options from malloc, and write only the folder and perhaps the level.
bool is_cleared(const c_api_tidl_options& options) {
  return options.tidl_ep_mark == kMark || !options.artifacts_folder[0];
}

int pair_count(const c_api_tidl_options& options) {
  if (!is_cleared(options)) return 0;
  expect(options.count >= 0 && options.count <= TIDL_MAX_OPTIONS,
         "the options are not initialised; call OrtSessionOptionsInitialize_Tidl first");
  return options.count;
}

std::map<std::string, std::string> entries_of(const c_api_tidl_options& options) {
  std::map<std::string, std::string> entries;
  if (options.artifacts_folder[0]) entries["artifacts_folder"] = text_in(options.artifacts_folder);
  const int level = options.debug_level;
  if (is_cleared(options) ? level != 0 : level > 0 && level <= kMaxDebugLevel)
    entries["debug_level"] = std::to_string(level);
  for (const auto& pair : std::span(options.option, pair_count(options)))
    entries[text_in(pair.key)] = text_in(pair.value);
  return entries;
}

Status clear(c_api_tidl_options* options) {
  expect(options != nullptr, "the options are null");
  std::memset(options, 0, sizeof *options);
  options->max_pre_empt_delay = FLT_MAX;
  options->core_number = 1;
  options->tidl_ep_mark = kMark;
  return nullptr;
}

const OrtEpDevice* find_device(const OrtEnv* environment) {
  const OrtEpDevice* const* devices = nullptr;
  const size_t count = GetEpDevices.get(environment, &devices);
  for (const OrtEpDevice* device : std::span(devices, count)) {
    if (std::string_view(EpDevice_EpName(device)) == kExecutionProvider) return device;
  }
  return nullptr;
}

// Taken at load, since the loader's path may be relative and the program may change its folder.
const std::string library_path = [] {
  Dl_info info{};
  std::error_code ignored;
  return dladdr(&kMark, &info) ? std::filesystem::absolute(info.dli_fname, ignored).string() : "";
}();

void append_provider(OrtSessionOptions* session_options, const std::map<std::string, std::string>& entries) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  // A process has one environment, so this is the program's own if it has made one. It is never released: the
  // session's options point into it, and the program may hold no reference yet.
  static OrtEnv* const environment = CreateEnv.get(kWarning, "tidl-ep");
  if (!find_device(environment)) RegisterExecutionProviderLibrary(environment, "tidl_ep.linked", library_path.c_str());
  const OrtEpDevice* device = find_device(environment);
  require(device != nullptr, "ONNX Runtime offers no CPU device for ", kExecutionProvider);
  std::vector<Text> keys, values;
  for (const auto& [key, value] : entries) keys.push_back(key.c_str()), values.push_back(value.c_str());
  SessionOptionsAppendExecutionProvider_V2(session_options, environment, &device, 1, keys.data(), values.data(),
                                           keys.size());
}

// The run's start and end, then when each subgraph was entered, had its inputs, and was left.
std::vector<uint64_t> stamps_of(OrtSession* session) {
  const Text key = kTimingsRequest.data(), value = "1";
  SetEpDynamicOptions(session, &key, &value, 1);
  const KeyValues reply(bridge::take());
  if (!reply.has("times")) return {0, 0};
  std::vector<uint64_t> stamps;
  for (const std::string& number : reply.list("times")) stamps.push_back(std::stoull(number));
  return stamps;
}

}  // namespace
}  // namespace tidl

using namespace tidl;

OrtStatus* OrtSessionsOptionsSetDefault_Tidl(c_api_tidl_options* options) {
  return reported(__func__, [&] { return clear(options); });
}

OrtStatus* OrtSessionOptionsInitialize_Tidl(c_api_tidl_options* options) {
  return reported(__func__, [&] { return clear(options); });
}

OrtStatus* OrtSessionOptionsSet_Tidl(c_api_tidl_options* options, const char* key, const char* value) {
  return reported(__func__, [&]() -> Status {
    expect(options && key && value, "an argument is null");
    expect(std::max(std::strlen(key), std::strlen(value)) < TIDL_MAX_STRING_LENGTH,
           std::string("the option '") + key + "' is longer than 511 characters");
    const int count = pair_count(*options);
    int index = 0;
    while (index < count && text_in(options->option[index].key) != key) ++index;
    require(index < TIDL_MAX_OPTIONS, "there is no room for the option '", key, "'; the limit is ", TIDL_MAX_OPTIONS);
    std::memmove(options->option[index].key, key, std::strlen(key) + 1);
    std::memmove(options->option[index].value, value, std::strlen(value) + 1);
    options->count = std::max(count, index + 1);
    options->tidl_ep_mark = kMark;
    return nullptr;
  });
}

OrtStatus* OrtSessionOptionsGet_Tidl(const c_api_tidl_options* options, const char* key, char* value, size_t size) {
  return reported(__func__, [&]() -> Status {
    expect(options && key && value, "an argument is null");
    const auto entries = entries_of(*options);
    // Programs ask in order to learn whether it is set, so this is not printed.
    if (!entries.contains(key)) return CreateStatus.unchecked(kInvalidArgument, "tidl-ep: the option is not set");
    const std::string& text = entries.at(key);
    expect(text.size() < size, std::string("the value of '") + key + "' does not fit the buffer");
    std::memcpy(value, text.c_str(), text.size() + 1);
    return nullptr;
  });
}

OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tidl(OrtSessionOptions* session_options,
                                                         const c_api_tidl_options* options) {
  return reported(__func__, [&]() -> Status {
    expect(session_options && options, "an argument is null");
    append_provider(session_options, entries_of(*options));
    return nullptr;
  });
}

OrtStatus* OrtSessionGetTIBenchmarkData_Tidl(OrtSession* session, c_api_tidl_benchmark_data* data) {
  return reported(__func__, [&]() -> Status {
    expect(session && data, "an argument is null");
    const std::vector<uint64_t> stamps = stamps_of(session);
    *data = {};
    data->run_start = stamps.at(0);
    data->run_end = stamps.at(1);
    data->num_subgraph_data = std::min<size_t>((stamps.size() - 2) / 3, TIDL_MAX_SUBGRAPH_DATA);
    for (size_t i = 0; i < data->num_subgraph_data; ++i) {
      data->copy_in_start[i] = stamps[2 + 3 * i];
      data->copy_in_end[i] = data->proc_start[i] = stamps[3 + 3 * i];
      data->proc_end[i] = data->copy_out_start[i] = data->copy_out_end[i] = stamps[4 + 3 * i];
    }
    return nullptr;
  });
}

OrtStatus* OrtSessionDisableIOValidation_Tidl(OrtSession*) { return nullptr; }
