// What `debug_level` asks for: each layer's time, and its output in files with TI's names.
#pragma once

#include <string>
#include <vector>

#include "provider/log.h"
#include "runtime/network.h"
#include "runtime/options.h"

namespace tidl {

struct TraceSettings {
  explicit TraceSettings(const Options& options);

  bool writes_files() const { return level >= 3 && level <= 5; }
  bool writes_real_values() const { return level == 4 || level == 5; }

  int64_t level;
  std::string folder;
};

class Tracer {
 public:
  // `metadata` is that of the network's file.
  Tracer(size_t subgraph, const GraphDef& graph, std::string_view metadata, TraceSettings settings, const Log& log);

  // `other` also sees the layers, if it is not null.
  std::vector<Excursion> run(const Network& network, const Plan& plan, std::span<const Input> inputs,
                             const OutputBuffers& outputs, ThreadPool& pool, Observer* other) const;

 private:
  struct Origin {
    size_t data_id = 0;          // As in layer_info.txt.
    std::vector<size_t> layout;  // The ONNX tensor's axes, in the order in which they lie here.
  };
  class Run;

  void write(const TensorView& tensor) const;

  size_t subgraph_;
  const GraphDef& graph_;
  std::vector<Origin> origins_;  // For each tensor of the graph.
  TraceSettings settings_;
  const Log& log_;
};

}  // namespace tidl
