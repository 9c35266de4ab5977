// What a model's file says of its external weights. ONNX Runtime's graph has lost those that it merged or replaced.
#pragma once

#include <set>
#include <string>

namespace tidl {

struct ExternalWeights {
  std::set<std::string> names;
  std::set<std::string> files;  // As the model spells them.
};

// Of the main graph. It skips over the weights that lie in the file, and finds none in a file that is not ONNX.
ExternalWeights external_weights_of(const std::string& model_path);

}  // namespace tidl
