// What the two providers share: the conversation with ONNX Runtime, options, messages and timings.
//
// ONNX Runtime answers a failure in CreateEp or GetCapability by running the model on the CPU. So a failure there is
// kept, one node is claimed for it, and it is returned from Compile, where it becomes the user's exception.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "provider/log.h"
#include "provider/ports.h"
#include "provider/replaced_weights.h"
#include "runtime/options.h"

namespace tidl {

constexpr const char* kExecutionProvider = "TIDLExecutionProvider";
constexpr const char* kCompilationProvider = "TIDLCompilationProvider";

// Sent as a dynamic option, the only way from a session to its own provider. The reply is left with the bridge.
constexpr std::string_view kTimingsRequest = "tidl_ep.timings";

// Nanoseconds on the monotonic clock. Of concurrent runs, the last to write wins.
class Stamp {
 public:
  void set();
  int64_t get() const { return time_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> time_ = 0;
};

// Runs one fused node.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // Sets `inputs_ready` once it has what it needs to start computing.
  virtual void compute(OrtKernelContext* context, Stamp& inputs_ready) = 0;
};

struct SessionSettings {
  std::map<std::string, std::string> entries;  // ONNX Runtime's session configuration.
  int log_severity;                            // Python passes its default logger's, not the session's.
  std::optional<ReplacedWeights> replaced_weights = {};

  std::string entry(const std::string& key) const { return entries.contains(key) ? entries.at(key) : ""; }
  std::map<std::string, std::string> options_of(const char* provider) const;
};

// As it is, it takes no nodes and says nothing.
class BasicProvider {
 public:
  explicit BasicProvider(const char* name);
  BasicProvider(const BasicProvider&) = delete;
  virtual ~BasicProvider() = default;

  OrtEp* handle() { return reinterpret_cast<OrtEp*>(&handle_); }
  static BasicProvider& of(const OrtEp* handle) { return decltype(handle_)::object_of(handle); }

 protected:
  ort::Handle<ort::Ep, BasicProvider> handle_;
  const char* name_;
};

class Provider : public BasicProvider {
 public:
  Provider(const char* name, SessionSettings settings);

 protected:
  // The regions to take over. It is asked again, with the new graph, whenever ONNX Runtime has inlined functions.
  // The bodies of If, Loop and Scan are shown first, innermost first, and each is compiled before the next is shown.
  virtual std::vector<Region> find_regions(const HostGraph& graph) = 0;
  // The regions last found lie in a body, and are final. ONNX Runtime has made one of them this node.
  virtual void keep_body(const std::string& /*fused_node*/) {}
  // Called once, when the regions last found are final, also if there are none.
  virtual void start() = 0;
  // `context_node` receives the subgraph as an EPContext node, if the session asks for one.
  virtual std::unique_ptr<Kernel> make_kernel(size_t subgraph, const Ports& ports, OrtNode** context_node) = 0;
  virtual void run_started() {}
  virtual void run_ended() {}
  virtual void finish_calibration() {}
  virtual std::map<std::string, int64_t> out_of_range() const { return {}; }
  virtual std::string why_nothing_is_offloaded() const = 0;

  const SessionSettings& settings() const { return settings_; }
  const std::map<std::string, std::string>& given_options() const { return given_options_; }
  const Options& options() const { return options_; }
  const Log& log() const { return log_; }
  std::string artifacts_folder(const HostGraph& graph) const;

 private:
  struct Subgraph {
    Subgraph(const Region& region, const ReplacedWeights& replaced);

    size_t number, node_count;
    Ports ports;
    std::unique_ptr<Kernel> kernel;
    Stamp entered, inputs_ready, left;
    ort::Handle<ort::NodeComputeInfo, Subgraph> handle;
  };

  static Provider& of(const OrtEp* handle) { return static_cast<Provider&>(BasicProvider::of(handle)); }
  void configure();
  std::vector<Region> choose_regions(const HostGraph& graph);
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  void claim_for_failure(const HostGraph& graph, OrtEpGraphSupportInfo* claims);
  void settle();
  OrtNodeComputeInfo* compile(const OrtGraph* nodes, const OrtNode* fused_node, OrtNode** context_node);
  void begin_run();
  std::string timings() const;

  SessionSettings settings_;
  std::map<std::string, std::string> given_options_;
  Options options_;
  Log log_;

  std::exception_ptr failure_;
  std::string rival_;  // A provider that ONNX Runtime asked first, and that took nodes.
  std::deque<Subgraph> subgraphs_;
  std::map<size_t, size_t> subgraph_of_node_;   // By ONNX Runtime's ids.
  size_t node_count_ = 0;                       // Of the graph shown last.
  size_t kept_subgraphs_ = 0, kept_nodes_ = 0;  // Of the bodies that are compiled.
  bool in_body_ = false;
  bool bodies_may_return_ = false;  // ONNX Runtime may only be finding out which functions it must inline.
  size_t tap_count_ = 0;            // They follow the real subgraphs.
  bool saw_custom_nodes_ = false;
  bool configured_ = false;
  std::atomic<bool> settled_ = false;
  std::mutex settling_;
  Stamp run_start_, run_end_;
};

std::unique_ptr<Provider> make_execution_provider(SessionSettings settings);
std::unique_ptr<Provider> make_compilation_provider(SessionSettings settings);

}  // namespace tidl
