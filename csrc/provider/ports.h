// Connects a network's inputs and outputs to those of the node that ONNX Runtime fused for it.
#pragma once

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
  // Without those that have become a second name of another, or that nothing reads any more.
  const std::vector<size_t>& wanted_outputs() const { return wanted_outputs_; }
  void* output(OrtKernelContext* context, size_t index, std::span<const int64_t> shape) const;

  // Throws Error if the run feeds another value for a weight that the model also lists as an input.
  void check_weights(OrtKernelContext* context) const;
  // Such weights that reach the subgraph only through nodes on the CPU, so that a run does not show them.
  const std::vector<std::string>& unchecked_weights() const { return unchecked_weights_; }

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
  std::vector<size_t> input_positions_, output_positions_;  // In the fused node.
  std::vector<size_t> wanted_outputs_;
  std::vector<ListedWeight> weights_;
  std::vector<std::string> unchecked_weights_;
};

}  // namespace tidl
