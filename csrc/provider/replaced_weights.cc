#include "provider/replaced_weights.h"

#include <algorithm>

#include "provider/model_file.h"

namespace tidl {
namespace {

using namespace ort;

// A copy of the options, to which names are added with a stand-in for their values.
class Trial {
 public:
  explicit Trial(const OrtSessionOptions* options)
      : options_(CloneSessionOptions.get(options)),
        memory_(CreateCpuMemoryInfo.get(kDeviceAllocator, kDefaultMemory)),
        tensor_(CreateTensorWithDataAsOrtValue.get(memory_.get(), &byte_, size_t{1}, nullptr, size_t{0}, kUint8)) {}

  bool has_initializer(const std::string& name) {
    return is_repeat(AddInitializer.unchecked(options_.get(), name.c_str(), tensor_.get()));
  }

  bool has_external_initializer(const std::string& name) {
    const Text text = name.c_str();
    const OrtValue* tensor = tensor_.get();
    return is_repeat(AddExternalInitializers.unchecked(options_.get(), &text, &tensor, 1));
  }

  bool has_file(const std::string& name) {
    const Text text = name.c_str();
    char* content = &byte_;
    const size_t size = 1;
    return is_repeat(AddExternalInitializersFromFilesInMemory.unchecked(options_.get(), &text, &content, &size, 1));
  }

 private:
  // A build without external initializers refuses every name, in other words.
  static bool is_repeat(OrtStatus* status) {
    const Owned<OrtStatus, ReleaseStatus> failure(status);
    return failure && std::string_view(GetErrorMessage(status)).find("already") != std::string_view::npos;
  }

  char byte_ = 0;
  Owned<OrtSessionOptions, ReleaseSessionOptions> options_;
  Owned<OrtMemoryInfo, ReleaseMemoryInfo> memory_;
  Owned<OrtValue, ReleaseValue> tensor_;
};

}  // namespace

ReplacedWeights::ReplacedWeights(const OrtSessionOptions* options) : options_(CloneSessionOptions.get(options)) {}

std::vector<std::string> ReplacedWeights::shared_among(const std::vector<std::string>& names) const {
  Trial trial(options_.get());
  std::vector<std::string> shared;
  for (const std::string& name : names) {
    if (trial.has_initializer(name)) shared.push_back(name);
  }
  return shared;
}

bool ReplacedWeights::replaces_files_of(const std::string& model_path) const {
  const ExternalWeights weights = external_weights_of(model_path);
  Trial trial(options_.get());
  return std::ranges::any_of(weights.names, [&](const auto& name) { return trial.has_external_initializer(name); }) ||
         std::ranges::any_of(weights.files, [&](const auto& name) { return trial.has_file(name); });
}

}  // namespace tidl
