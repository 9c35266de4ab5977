// The plugin's entry points.

#include "base/error.h"
#include "provider/compatibility.h"
#include "provider/provider.h"

namespace tidl {
namespace {

using namespace ort;

// `import tidl_ep` registers the library under a name of its own, which leaves the providers' names free for users.
constexpr std::string_view kPackageRegistration = "tidl_ep.providers";

// Every device policy picks one CPU device: any plugin's before ONNX Runtime's own, and among plugins the first by
// name. CreateEp is not told why it is called. So a provider that takes no nodes sorts before ours, and is picked.
constexpr const char* kStandAsideProvider = "StandAsideExecutionProvider";
// A default option of its device. It shows our providers that a delegate has picked them along with every other.
constexpr const char* kStandAsideOption = "picked";

struct Kind {
  const char* name;
  std::unique_ptr<Provider> (*make)(SessionSettings);  // Null for the one that stands aside.
};
using Factory = Handle<EpFactory, const Kind>;

SessionSettings read_settings(const OrtSessionOptions* options, const OrtLogger* logger) {
  SessionSettings settings{{}, Logger_GetLoggingSeverityLevel.get(logger)};
  const Owned<OrtKeyValuePairs, ReleaseKeyValuePairs> entries(GetSessionOptionsConfigEntries.get(options));
  const Text *keys = nullptr, *values = nullptr;
  const size_t count = GetKeyValuePairs.get(entries.get(), &keys, &values);
  for (size_t i = 0; i < count; ++i) settings.entries[keys[i]] = values[i];
  settings.replaced_weights.emplace(options);
  return settings;
}

std::unique_ptr<BasicProvider> make_provider(const Kind& kind, SessionSettings settings) {
  const bool picked_blindly =
      settings.options_of(kStandAsideProvider).contains(kStandAsideOption) && settings.options_of(kind.name).empty();
  if (!kind.make || picked_blindly) return std::make_unique<BasicProvider>(kind.name);
  return kind.make(std::move(settings));
}

OrtEpDevice* make_device(OrtEpFactory* factory, const OrtHardwareDevice* hardware) {
  const Owned<OrtKeyValuePairs, ReleaseKeyValuePairs> options(CreateKeyValuePairs.get());
  if (!Factory::object_of(factory).make) AddKeyValuePair(options.get(), kStandAsideOption, "1");
  return CreateEpDevice.get(factory, hardware, nullptr, options.get());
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
        supported[0] = make_device(self, devices[i]);
        *count = 1;
      }
    });
  };
  factory.CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                        const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) {
    return guarded([&] {
      *provider = make_provider(Factory::object_of(self), read_settings(options, logger)).release()->handle();
    });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) {
    if (provider) delete &BasicProvider::of(provider);
  };
  factory.ValidateCompiledModelCompatibilityInfo = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t,
                                                      Text requirements, int* verdict) {
    const bool runs_networks = Factory::object_of(self).make == make_execution_provider;
    return guarded([&] { *verdict = runs_networks && requirements ? compatibility_of(requirements) : kNotApplicable; });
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
    connect(base);
    static constexpr Kind kExecution{kExecutionProvider, make_execution_provider};
    static constexpr Kind kCompilation{kCompilationProvider, make_compilation_provider};
    static constexpr Kind kStandAside{kStandAsideProvider, nullptr};
    // Shared by all registrations: ONNX Runtime takes several devices for one session only from the same factory.
    static Factory execution = make_factory(kExecution), compilation = make_factory(kCompilation);
    static Factory stand_aside = make_factory(kStandAside);
    *count = 0;
    const auto add = [&](Factory& factory) {
      require(*count < capacity, "ONNX Runtime has no room for the providers");
      factories[(*count)++] = reinterpret_cast<OrtEpFactory*>(&factory);
    };
    if (registration != std::string_view(kCompilationProvider)) add(execution);
    if (registration == std::string_view(kCompilationProvider) || registration == kPackageRegistration) {
      add(compilation);
      add(stand_aside);
    }
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory*) { return nullptr; }

}  // namespace tidl
