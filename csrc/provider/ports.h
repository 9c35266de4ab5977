// Connects a network's inputs and outputs to those of the node that ONNX Runtime fused for it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "provider/region.h"

namespace tidl {

class Ports {
 public:
  explicit Ports(const Region& region);
  void connect(const OrtNode* fused_node);

  const std::string& node_name() const { return node_name_; }
  const std::vector<std::string>& input_names() const { return input_names_; }
  const std::vector<std::string>& output_names() const { return output_names_; }
  const std::vector<int>& input_types() const { return input_types_; }
  const std::vector<int>& output_types() const { return output_types_; }

  HostTensor input(OrtKernelContext* context, size_t index) const;
  // False for an output that has become a second name of another, or that nothing reads any more.
  bool is_wanted(size_t output) const { return outputs_[output].has_value(); }
  void* output(OrtKernelContext* context, size_t index, std::span<const int64_t> shape) const;

  // Throws Error if the run feeds another value for a weight that the model also lists as an input.
  void check_weights(OrtKernelContext* context) const;

 private:
  struct ListedWeight {
    std::string name;
    uint64_t checksum;
    const std::byte* stored;  // ONNX Runtime's own copy, which spares a run the checksum.
    size_t position = 0;
  };

  std::string node_name_;
  std::vector<Aliases> input_aliases_;
  std::vector<std::string> input_names_, output_names_;
  std::vector<int> input_types_, output_types_;
  std::vector<size_t> inputs_;
  std::vector<std::optional<size_t>> outputs_;
  std::vector<ListedWeight> weights_;
};

}  // namespace tidl
