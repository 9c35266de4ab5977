// The weights that a session's options put in place of the model's own.
//
// The C interface cannot list them, but it refuses to add a name twice. So names are tried on a copy of the options.
#pragma once

#include <string>
#include <vector>

#include "provider/ort_api.h"

namespace tidl {

class ReplacedWeights {
 public:
  explicit ReplacedWeights(const OrtSessionOptions* options);

  // Those of the names that were given to add_initializer. The graph shows the model's values for them, and only a
  // run shows the new ones. The names must differ.
  std::vector<std::string> shared_among(const std::vector<std::string>& names) const;

  // Whether the model's external data comes from memory instead of its files. The graph shows the new values.
  bool replaces_files_of(const std::string& model_path) const;

 private:
  ort::Owned<OrtSessionOptions, ort::ReleaseSessionOptions> options_;
};

}  // namespace tidl
