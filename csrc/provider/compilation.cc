// The compilation provider. It claims what tidl_ep/_compiler/session.py chooses, and passes it each run.

#include <csignal>
#include <cstring>
#include <semaphore>

#include "base/error.h"
#include "provider/bridge.h"
#include "provider/context_model.h"
#include "provider/onnx_export.h"
#include "provider/provider.h"
#include "runtime/key_values.h"
#include "runtime/text.h"

namespace tidl {
namespace {

using bridge::from_text;
using bridge::Tensors;
using bridge::to_text;

class CompilationProvider final : public Provider {
 public:
  explicit CompilationProvider(SessionSettings settings) : Provider(kCompilationProvider, std::move(settings)) {}

  ~CompilationProvider() override {
    try {
      if (opened_) call("close");
    } catch (const std::exception&) {  // Python has gone, and the session with it.
    }
  }

  // KeyboardInterrupt cannot pass through ONNX Runtime, so Python gets the signal again, to act on once it is back.
  // It would see an exception of ours first, so a run carries on to its end, where the signal is raised.
  // It tries only once more, since Python also gives no answer if it cannot even report an error.
  void call_within_run(Tensors arguments, const bridge::Receiver& receive) {
    if (bridge::call(this, "run", arguments, log(), receive)) return;
    interrupted_ = true;
    require(bridge::call(this, "run", arguments, log(), receive), "compiling was interrupted");
  }

 private:
  void call(const char* verb, Tensors arguments = {}, const bridge::Receiver& receive = {}) const {
    if (bridge::call(this, verb, arguments, log(), receive)) return;
    std::raise(SIGINT);
    fail("compiling was interrupted");
  }

  std::vector<Region> find_regions(const HostGraph& graph) override;
  void start() override;
  std::unique_ptr<Kernel> make_kernel(size_t subgraph, const Ports& ports, OrtNode**) override;
  std::string why_nothing_is_offloaded() const override { return reason_; }
  void open(const HostGraph& graph);

  // Runs take turns, so that every subgraph sees the same frames in the same order.
  void run_started() override { turn_.acquire(); }
  void run_ended() override {
    struct Release {
      std::binary_semaphore& turn;
      ~Release() { turn.release(); }
    } release{turn_};
    if (interrupted_.exchange(false) || (opened_ && !bridge::call(this, "end_run", {}, log()))) std::raise(SIGINT);
  }

  bool opened_ = false;
  std::atomic<bool> interrupted_ = false;
  // For each region its hash, then the aliases of each input and output, which are parted by zero bytes.
  std::vector<std::string> descriptions_;
  std::string reason_ = "it has no nodes";
  std::binary_semaphore turn_{1};
};

class CalibrationKernel final : public Kernel {
 public:
  CalibrationKernel(CompilationProvider& provider, size_t subgraph, const Ports& ports)
      : provider_(provider), number_(std::to_string(subgraph)), ports_(ports) {}

  void compute(OrtKernelContext* context, Stamp& inputs_ready) override {
    std::vector<HostTensor> arguments = {from_text(number_)};
    for (size_t i = 0; i < ports_.input_names().size(); ++i) arguments.push_back(ports_.input(context, i));
    inputs_ready.set();
    provider_.call_within_run(arguments, [&](Tensors results) {
      require(results.size() == ports_.output_names().size(), "the compiler gave the wrong number of results");
      for (const size_t i : ports_.wanted_outputs()) {
        void* output = ports_.output(context, i, results[i].shape);
        if (!results[i].bytes.empty()) std::memcpy(output, results[i].bytes.data(), results[i].bytes.size());
      }
    });
  }

 private:
  CompilationProvider& provider_;
  std::string number_;
  const Ports& ports_;
};

void CompilationProvider::open(const HostGraph& graph) {
  require(!wants_context_model(settings()), "'ep.context_enable' belongs to a session with ", kExecutionProvider,
          "; compile first, without it");
  require(find_context_nodes(graph).empty(), "this EPContext model is compiled already; run it with ",
          kExecutionProvider);
  const std::string folder = artifacts_folder(graph), model = graph.model_path();
  std::vector<HostTensor> arguments = {from_text(folder), from_text(model), from_text(log().shows_notes() ? "1" : "")};
  for (const auto& [key, value] : given_options()) {
    arguments.insert(arguments.end(), {from_text(key), from_text(value)});
  }
  call("open", arguments);
  opened_ = true;
}

std::vector<Region> CompilationProvider::find_regions(const HostGraph& graph) {
  require_exportable(graph);
  if (!opened_) open(graph);
  std::vector<Boundary> boundaries;
  size_t subgraphs = 0;
  std::map<std::string, std::string> facts;  // For tidl_ep/_compiler/model_files.py.
  if (settings().replaced_weights->replaces_files_of(graph.model_path()))
    facts.emplace("tidl_ep.weights_replaced", "1");
  const std::string model = export_model(graph, facts);
  call("partition", {{from_text(model)}}, [&](Tensors groups) {
    for (const HostTensor& group : groups) {
      const KeyValues names(to_text(group));
      subgraphs += !names.number("tap");
      Boundary& boundary = boundaries.emplace_back();
      for (const std::string& name : names.list("inputs")) boundary.inputs.push_back({name});
      for (const std::string& name : names.list("outputs")) boundary.outputs.push_back({name});
    }
  });

  std::vector<Region> regions;
  descriptions_.clear();
  for (const Boundary& boundary : boundaries) {
    Region& region = regions.emplace_back(find_region(graph, boundary));
    if ((region.is_tap = regions.size() > subgraphs)) continue;
    descriptions_.push_back(hash_of(region));
    for (const auto* side : {&region.inputs, &region.outputs}) {
      for (const HostValue* value : *side) descriptions_.push_back(join(aliases_of(*value), {"\0", 1}));
    }
  }
  return regions;
}

void CompilationProvider::start() {
  if (!opened_) return;
  std::vector<HostTensor> arguments;
  for (const std::string& text : descriptions_) arguments.push_back(from_text(text));
  call("start", arguments, [&](Tensors answer) { reason_ = to_text(answer[0]); });
}

std::unique_ptr<Kernel> CompilationProvider::make_kernel(size_t subgraph, const Ports& ports, OrtNode**) {
  return std::make_unique<CalibrationKernel>(*this, subgraph, ports);
}

}  // namespace

std::unique_ptr<Provider> make_compilation_provider(SessionSettings settings) {
  return std::make_unique<CompilationProvider>(std::move(settings));
}

}  // namespace tidl
