// Connects a network's inputs and outputs to those of the node that ONNX Runtime fused for it.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "provider/region.h"
#include "provider/replaced_weights.h"

namespace tidl {

class Ports {
 public:
  Ports(const Region& region, const ReplacedWeights& replaced);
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

  // Throws Error if the run has another value for a weight: one that the model also lists as an input, or one that
  // the session shares through add_initializer.
  void check_weights(OrtKernelContext* context);
  // If so, ONNX Runtime must keep the weights and pass them to the node.
  bool has_shared_weights() const;
  // Listed weights that reach the subgraph only through nodes on the CPU, so that a run does not show them.
  const std::vector<std::string>& unchecked_weights() const { return unchecked_weights_; }

 private:
  struct Weight {
    std::string name;
    bool is_listed, is_shared;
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
  std::vector<Weight> weights_;
  std::atomic<bool> shared_weights_fit_ = false;  // They stay the same, so one run settles it.
  std::vector<std::string> unchecked_weights_;
};

}  // namespace tidl
