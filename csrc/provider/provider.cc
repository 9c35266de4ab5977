#include "provider/provider.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "provider/bridge.h"
#include "provider/termination.h"
#include "runtime/key_values.h"
#include "runtime/text.h"

namespace tidl {
namespace {

using namespace ort;

// Like kTimingsRequest.
constexpr std::string_view kRangesRequest = "tidl_ep.out_of_range";
// With custom nodes and nothing to claim, only a run tells the provider that it has seen the final graph. So does this.
constexpr std::string_view kSettleRequest = "tidl_ep.settle";
constexpr std::string_view kFinishRequest = "tidl_ep.finish";

std::string provider_of(const HostNode& node) {
  const Text name = Node_GetEpName.get(node.handle);
  return name ? name : "";
}

void fuse(OrtEpGraphSupportInfo* claims, const std::vector<const HostNode*>& nodes, bool keeps_weights = false) {
  std::vector<const OrtNode*> handles;
  for (const HostNode* node : nodes) handles.push_back(node->handle);
  const NodeFusionOptions options{.drop_constant_initializers = !keeps_weights};
  EpGraphSupportInfo_AddNodesToFuse(claims, handles.data(), handles.size(),
                                    reinterpret_cast<const OrtNodeFusionOptions*>(&options));
}

std::string text_of(const std::map<std::string, int64_t>& counts) {
  std::vector<std::string> names, numbers;
  for (const auto& [name, count] : counts) names.push_back(name), numbers.push_back(std::to_string(count));
  return key_value_line("names", names) + key_value_line("counts", numbers);
}

bool has_custom_nodes(const HostGraph& graph) { return std::ranges::any_of(graph.nodes, &HostNode::is_custom); }

}  // namespace

void Stamp::set() {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  time_.store(now.count(), std::memory_order_relaxed);
}

std::map<std::string, std::string> SessionSettings::options_of(const char* provider) const {
  const std::string prefix = "ep." + lower_case(provider) + ".";
  std::map<std::string, std::string> options;
  for (const auto& [key, value] : entries) {
    if (key.starts_with(prefix)) options[key.substr(prefix.size())] = value;
  }
  return options;
}

BasicProvider::BasicProvider(const char* name) : handle_{{}, this}, name_(name) {
  Ep& ep = handle_.functions;
  ep.GetName = [](const OrtEp* self) { return of(self).name_; };
  ep.GetCapability = [](OrtEp*, const OrtGraph*, OrtEpGraphSupportInfo*) -> Status { return nullptr; };
  ep.Compile = [](OrtEp*, const OrtGraph**, const OrtNode**, size_t, OrtNodeComputeInfo**, OrtNode**) -> Status {
    return nullptr;
  };
  ep.ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) {};
}

Provider::Subgraph::Subgraph(const Region& region, const ReplacedWeights& replaced)
    : number(region.number), node_count(region.nodes.size()), ports(region, replaced), handle{{}, this} {
  handle.functions.CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> Status {
    *state = nullptr;
    return nullptr;
  };
  handle.functions.ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  handle.functions.Compute = [](OrtNodeComputeInfo* info, void*, OrtKernelContext* context) {
    return guarded([&] {
      Subgraph& self = decltype(handle)::object_of(info);
      self.entered.set();
      self.ports.check_weights(context);
      self.kernel->compute(context, self.inputs_ready);
      self.left.set();
    });
  };
}

Provider::Provider(const char* name, SessionSettings settings) : BasicProvider(name), settings_(std::move(settings)) {
  Ep& ep = handle_.functions;
  ep.GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
    return guarded([&] { of(self).claim(graph, claims); });
  };
  ep.Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                  OrtNodeComputeInfo** infos, OrtNode** context_nodes) {
    return guarded([&] {
      for (size_t i = 0; i < count; ++i) infos[i] = of(self).compile(graphs[i], fused_nodes[i], context_nodes + i);
    });
  };
  ep.SetDynamicOptions = [](OrtEp* self, const Text* keys, const Text*, size_t count) {
    return guarded([&] {
      if (std::count(keys, keys + count, kSettleRequest)) of(self).settle();
      if (std::count(keys, keys + count, kFinishRequest)) of(self).settle(), of(self).finish_calibration();
      if (std::count(keys, keys + count, kTimingsRequest)) bridge::leave(of(self).timings());
      if (std::count(keys, keys + count, kRangesRequest)) bridge::leave(text_of(of(self).out_of_range()));
    });
  };
  ep.OnRunStart = [](OrtEp* self, const OrtRunOptions* options) {
    return guarded([&] {
      of(self).begin_run();
      Termination::run_started(options);
    });
  };
  ep.OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) {
    return guarded([&] {
      Termination::run_ended();
      of(self).run_end_.set();
      if (of(self).rival_.empty()) of(self).run_ended();
    });
  };
}

void Provider::configure() {
  if (configured_) return;
  given_options_ = settings_.options_of(name_);
  options_ = parse_options(given_options_);
  log_ =
      Log(settings_.log_severity, options_.integer("debug_level") > 0, options_.text("advanced_options:log_file_name"));
  for (const std::string& warning : options_.warnings) log_.warn(warning);
  if (!options_.without_effect.empty()) {
    log_.note("these options have no effect here: " + join(options_.without_effect, ", "));
  }
  configured_ = true;
}

std::string Provider::artifacts_folder(const HostGraph& graph) const {
  const std::string folder = options_.text("artifacts_folder"), model = graph.model_path();
  require(!folder.empty() || !model.empty(), "a model given as bytes needs the option 'artifacts_folder'");
  return folder.empty() ? model + ".tidl" : folder;
}

std::vector<Region> Provider::choose_regions(const HostGraph& graph) {
  configure();
  for (const HostNode& node : graph.nodes) {
    const std::string owner = provider_of(node);
    if (!in_body_) rival_ = owner;
    if (!owner.empty()) return {};
  }
  return find_regions(graph);
}

void Provider::claim(const OrtGraph* handle, OrtEpGraphSupportInfo* claims) {
  if (settled_) return;  // A graph shown after Compile holds our own fused nodes.
  failure_ = nullptr;
  bodies_may_return_ |= in_body_ && subgraphs_.size() > kept_subgraphs_;
  while (subgraphs_.size() > kept_subgraphs_) subgraphs_.pop_back();
  subgraph_of_node_.clear();
  tap_count_ = 0;
  in_body_ = Graph_GetParentNode.get(handle) != nullptr;
  std::optional<HostGraph> graph;
  try {
    node_count_ = graph.emplace(handle).nodes.size();
    saw_custom_nodes_ |= has_custom_nodes(*graph);
    const std::vector<Region> regions = choose_regions(*graph);
    for (const Region& region : regions) {
      for (const HostNode* node : region.nodes) subgraph_of_node_[Node_GetId.get(node->handle)] = subgraphs_.size();
      tap_count_ += region.is_tap;
      subgraphs_.emplace_back(region, *settings_.replaced_weights);
    }
    // A custom node may be a function, whose contents will be shown next.
    const bool may_return = std::exchange(bodies_may_return_, false) || has_custom_nodes(*graph);
    if (in_body_) {
      bodies_may_return_ = may_return;
    } else if (regions.empty() && (kept_subgraphs_ > 0 || !may_return)) {
      settle();
    }
    for (size_t i = 0; i < regions.size(); ++i)
      fuse(claims, regions[i].nodes, subgraphs_[i].ports.has_shared_weights());
  } catch (...) {
    failure_ = std::current_exception();
    if (graph) claim_for_failure(*graph, claims);
  }
}

// Custom nodes are left alone: if they are functions, the failure may go away in the final graph. Until then the
// other nodes are claimed one by one, as they were when compiling, or operators such as HardSwish would be inlined too.
void Provider::claim_for_failure(const HostGraph& graph, OrtEpGraphSupportInfo* claims) {
  constexpr size_t kMaxClaims = 2000;  // Each costs ONNX Runtime a walk through the whole graph.
  size_t wanted = saw_custom_nodes_ ? kMaxClaims : 1;
  for (const HostNode& node : graph.nodes) {
    if (node.is_custom() || !provider_of(node).empty()) continue;
    fuse(claims, {&node});
    if (--wanted == 0) return;
  }
}

void Provider::settle() {
  const std::lock_guard lock(settling_);
  if (settled_) return;
  if (failure_) std::rethrow_exception(failure_);
  configure();
  if (!rival_.empty()) {
    log_.warn("nothing is offloaded, because " + rival_ + " took the nodes; list " + name_ +
              " first among the providers");
  } else {
    start();
    const size_t count = subgraphs_.size() - tap_count_;
    if (count == 0) {
      log_.warn("nothing is offloaded, so the model runs in float on the CPU provider: " + why_nothing_is_offloaded());
    } else {
      size_t offloaded = 0;
      for (size_t i = 0; i < count; ++i) offloaded += subgraphs_[i].node_count;
      log_.note(std::to_string(offloaded) + " of " + std::to_string(kept_nodes_ + node_count_) +
                " nodes offloaded, in " + std::to_string(count) + (count == 1 ? " subgraph" : " subgraphs"));
    }
  }
  settled_ = true;
}

OrtNodeComputeInfo* Provider::compile(const OrtGraph* nodes, const OrtNode* fused_node, OrtNode** context_node) {
  if (failure_) std::rethrow_exception(failure_);
  if (!in_body_) {
    settle();
  } else if (kept_subgraphs_ < subgraphs_.size()) {
    keep_body(Node_GetName.get(fused_node));
    kept_subgraphs_ = subgraphs_.size();
    kept_nodes_ += node_count_;
  }
  const OrtNode* member = list_of<OrtNode>(Graph_GetNumNodes, Graph_GetNodes, nodes).at(0);
  Subgraph& subgraph = subgraphs_[subgraph_of_node_.at(Node_GetId.get(member))];
  const size_t index = subgraph.number;
  subgraph.ports.connect(fused_node);
  if (const auto& names = subgraph.ports.unchecked_weights(); !names.empty()) {
    log_.warn("subgraph " + std::to_string(index) + " will ignore values fed for '" + join(names, "', '") +
              "', whose initializers it holds as constants; list no weights among the model's inputs");
  }
  subgraph.kernel = make_kernel(index, subgraph.ports, context_node);
  return reinterpret_cast<OrtNodeComputeInfo*>(&subgraph.handle);
}

// Also the last chance to be loud, where there was no node to claim for a failure or ONNX Runtime dropped our claims.
void Provider::begin_run() {
  if (failure_) std::rethrow_exception(failure_);
  for (const Subgraph& subgraph : subgraphs_) {
    require(subgraph.kernel != nullptr,
            "ONNX Runtime did not hand over the subgraphs, and its log says why; compile and run at the same graph "
            "optimisation level");
  }
  if (!settled_) settle();
  if (rival_.empty()) run_started();
  run_start_.set();
}

std::string Provider::timings() const {
  std::vector<std::string> times;
  const auto add = [&](const auto&... stamps) { (times.push_back(std::to_string(stamps.get())), ...); };
  add(run_start_, run_end_);
  for (size_t i = 0; i + tap_count_ < subgraphs_.size(); ++i) {
    add(subgraphs_[i].entered, subgraphs_[i].inputs_ready, subgraphs_[i].left);
  }
  return key_value_line("times", times);
}

}  // namespace tidl
