// What a model's file says of its external weights. ONNX Runtime's graph has lost those that it merged or replaced.
#pragma once

#include <set>
#include <string>

namespace tidl {

struct ExternalWeights {
  std::set<std::string> names;
  std::set<std::string> files;  // As the model spells them.
};

// Of the main graph. A file that cannot be read, or is not ONNX, has none.
ExternalWeights external_weights_of(const std::string& model_path);

}  // namespace tidl
