// The plugin's entry points.

#include "base/error.h"
#include "provider/provider.h"

namespace tidl {
namespace {

using namespace ort;

// `import tidl_ep` registers the library under a name of its own, which leaves the providers' names free for users.
constexpr std::string_view kPackageRegistration = "tidl_ep.providers";

struct Kind {
  const char* name;
  std::unique_ptr<Provider> (*make)(SessionSettings);
};
using Factory = Handle<EpFactory, const Kind>;

SessionSettings read_settings(const OrtSessionOptions* options, const OrtLogger* logger) {
  SessionSettings settings{{}, Logger_GetLoggingSeverityLevel.get(logger)};
  const Owned<OrtKeyValuePairs, ReleaseKeyValuePairs> entries(GetSessionOptionsConfigEntries.get(options));
  const Text *keys = nullptr, *values = nullptr;
  const size_t count = GetKeyValuePairs.get(entries.get(), &keys, &values);
  for (size_t i = 0; i < count; ++i) settings.entries[keys[i]] = values[i];
  return settings;
}

Factory make_factory(const Kind& kind) {
  EpFactory factory{};
  factory.GetName = [](const OrtEpFactory* self) { return Factory::object_of(self).name; };
  factory.GetVendor = [](const OrtEpFactory*) { return "tidl-ep"; };
  factory.GetVendorId = [](const OrtEpFactory*) { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) { return TIDL_VERSION; };
  factory.GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t device_count,
                                   OrtEpDevice** supported, size_t capacity, size_t* count) {
    *count = 0;
    return guarded([&] {
      for (size_t i = 0; i < device_count && *count == 0 && capacity > 0; ++i) {
        if (HardwareDevice_Type(devices[i]) != kCpuDevice) continue;
        supported[0] = CreateEpDevice.get(self, devices[i], nullptr, nullptr);
        *count = 1;
      }
    });
  };
  factory.CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                        const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) {
    return guarded(
        [&] { *provider = Factory::object_of(self).make(read_settings(options, logger)).release()->handle(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) {
    if (provider) delete &Provider::of(provider);
  };
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) -> Status {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) { return false; };
  return {factory, &kind};
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* registration, const OrtApiBase* base,
                                                                       const OrtLogger*, OrtEpFactory** factories,
                                                                       size_t capacity, size_t* count) {
  return guarded([&] {
    if (!connect(base)) {
      fail("ONNX Runtime ", GetVersionString(), " is too old; use 1.24 or later, and from Python 1.25");
    }
    static constexpr Kind kExecution{kExecutionProvider, make_execution_provider};
    static constexpr Kind kCompilation{kCompilationProvider, make_compilation_provider};
    // Shared by all registrations: ONNX Runtime takes several devices for one session only from the same factory.
    static Factory execution = make_factory(kExecution), compilation = make_factory(kCompilation);
    *count = 0;
    const auto add = [&](Factory& factory) {
      require(*count < capacity, "ONNX Runtime has no room for the providers");
      factories[(*count)++] = reinterpret_cast<OrtEpFactory*>(&factory);
    };
    if (registration != std::string_view(kCompilationProvider)) add(execution);
    if (registration == std::string_view(kCompilationProvider) || registration == kPackageRegistration) {
      add(compilation);
    }
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory*) { return nullptr; }

}  // namespace tidl
