// The text in an EPContext model's metadata from which ONNX Runtime learns, before it loads any network, whether a
// provider can run the model. Networks suit every CPU, so only their format and their kinds of layer count:
//   tidl-ep;format=1;layers=conv,max_pool
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

#include "provider/ort_api.h"

namespace tidl {

class Requirements {
 public:
  void add(std::span<const std::byte> network);
  // Empty until a network is added.
  const std::string& text() const { return text_; }

 private:
  uint32_t format_ = 0;
  std::set<std::string> kinds_;
  std::string text_;
};

ort::Compatibility compatibility_of(std::string_view requirements);

}  // namespace tidl
