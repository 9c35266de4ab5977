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

namespace tidl {
namespace {

using bridge::from_record;
using bridge::Tensors;
using bridge::to_record;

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
  void keep_body(const std::string& fused_node) override;
  void start() override;
  std::unique_ptr<Kernel> make_kernel(size_t subgraph, const Ports& ports, OrtNode**) override;
  std::string why_nothing_is_offloaded() const override { return reason_; }
  void open(const HostGraph& graph);

  // Runs take turns, so that every subgraph sees the same frames in the same order.
  void run_started() override { turn_.acquire(); }
  struct Release {
    std::binary_semaphore& turn;
    ~Release() { turn.release(); }
  };
  void run_ended() override {
    const Release release{turn_};
    if (interrupted_.exchange(false) || (opened_ && !bridge::call(this, "end_run", {}, log()))) std::raise(SIGINT);
  }

  // The caller may hold the interpreter lock, which a run needs, so it cannot wait for its turn.
  void finish_calibration() override {
    require(opened_, "nothing is being compiled; list ", kCompilationProvider, " first among the providers");
    require(turn_.try_acquire(), "calibration cannot finish while another thread runs the session");
    const Release release{turn_};
    call("finish");
  }

  bool opened_ = false;
  std::atomic<bool> interrupted_ = false;
  std::vector<std::string> descriptions_;  // Of each subgraph, as its io file will hold it.
  size_t kept_regions_ = 0;                // In bodies.
  std::string reason_ = "it has no nodes";
  std::binary_semaphore turn_{1};
};

class CalibrationKernel final : public Kernel {
 public:
  CalibrationKernel(CompilationProvider& provider, size_t subgraph, const Ports& ports)
      : provider_(provider), region_(key_value_line("region", {std::to_string(subgraph)})), ports_(ports) {}

  void compute(OrtKernelContext* context, Stamp& inputs_ready) override {
    std::vector<HostTensor> arguments = {from_record(region_)};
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
  std::string region_;
  const Ports& ports_;
};

void CompilationProvider::open(const HostGraph& graph) {
  require(!wants_context_model(settings()), "'ep.context_enable' belongs to a session with ", kExecutionProvider,
          "; compile first, without it");
  const std::string folder = artifacts_folder(graph), model = graph.model_path();
  std::string request = key_value_line("folder", {folder}) + key_value_line("model", {model}) +
                        key_value_line("verbose", {std::to_string(log().shows_notes())});
  size_t count = 0;
  for (const auto& [key, value] : given_options())
    request += key_value_line("option" + std::to_string(count++), {key, value});
  call("open", {{from_record(request)}});
  opened_ = true;
}

std::vector<Region> CompilationProvider::find_regions(const HostGraph& graph) {
  require_exportable(graph);
  require(find_context_nodes(graph).empty(), "this EPContext model is compiled already; run it with ",
          kExecutionProvider);
  if (!opened_) open(graph);
  std::vector<Boundary> boundaries;
  size_t subgraphs = 0;
  const bool replaced = settings().replaced_weights->replaces_files_of(graph.model_path());
  const std::string model = export_model(graph),
                    facts = key_value_line("weights_replaced", {std::to_string(replaced)}) +
                            key_value_line("body", {graph.is_body() ? graph.label() : ""});
  const int64_t size = model.size();
  call("partition", {{from_record(facts), {ort::kUint8, {&size, 1}, std::as_bytes(std::span(model))}}},
       [&](Tensors groups) {
         for (const HostTensor& group : groups) {
           const KeyValues names = to_record(group);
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
    region.number = kept_regions_ + regions.size() - 1;
    if ((region.is_tap = regions.size() > subgraphs)) continue;
    std::string& description = descriptions_.emplace_back(key_value_line("hash", {hash_of(region)}));
    for (const auto& [side, values] : {std::pair{"input", &region.inputs}, std::pair{"output", &region.outputs}}) {
      for (size_t i = 0; i < values->size(); ++i) {
        description += key_value_line(side + std::to_string(i), aliases_of(*(*values)[i]));
      }
    }
  }
  return regions;
}

void CompilationProvider::keep_body(const std::string& fused_node) {
  const std::string facts = key_value_line("node", {fused_node});
  std::vector<HostTensor> arguments = {from_record(facts)};
  for (const std::string& text : descriptions_) arguments.push_back(from_record(text));
  call("keep_body", arguments);
  kept_regions_ += descriptions_.size();
}

void CompilationProvider::start() {
  if (!opened_) return;
  std::vector<HostTensor> arguments;
  for (const std::string& text : descriptions_) arguments.push_back(from_record(text));
  call("start", arguments, [&](Tensors answer) { reason_ = to_record(answer[0]).text("reason"); });
}

std::unique_ptr<Kernel> CompilationProvider::make_kernel(size_t subgraph, const Ports& ports, OrtNode**) {
  return std::make_unique<CalibrationKernel>(*this, subgraph, ports);
}

}  // namespace

std::unique_ptr<Provider> make_compilation_provider(SessionSettings settings) {
  return std::make_unique<CompilationProvider>(std::move(settings));
}

}  // namespace tidl
