// The execution provider. It finds the stored subgraphs in the model, and never calls Python.

#include <algorithm>
#include <set>

#include "base/error.h"
#include "provider/compatibility.h"
#include "provider/context_model.h"
#include "provider/fixed_sizes.h"
#include "provider/network_kernel.h"
#include "provider/profiler.h"
#include "provider/provider.h"
#include "runtime/format.h"

namespace tidl {
namespace {

constexpr const char* kBodiesNeedFolder =
    "an EPContext model leaves the bodies of If, Loop and Scan to the CPU provider; to offload them, ship the "
    "artifacts folder";

bool follows_a_prototxt(const StoredSubgraph& subgraph) {
  if (!subgraph.body.empty()) return false;  // Its network has gone to its kernel already.
  return std::ranges::count(parse(subgraph.network.bytes()).graph.layers, "detect", &LayerDef::kind) > 0;
}

class ExecutionProvider final : public Provider {
 public:
  explicit ExecutionProvider(SessionSettings settings) : Provider(kExecutionProvider, std::move(settings)) {
    handle_.functions.CreateProfiler = [](OrtEp*, OrtEpProfilerImpl** profiler) {
      return ort::guarded([&] { *profiler = make_profiler(); });
    };
    handle_.functions.GetCompiledModelCompatibilityInfo = [](OrtEp* self, const OrtGraph*) {
      return static_cast<ExecutionProvider&>(BasicProvider::of(self)).requirements_.text().c_str();
    };
  }

 private:
  std::vector<Region> find_regions(const HostGraph& graph) override {
    model_path_ = graph.model_path();
    is_qdq_ = std::ranges::count(graph.nodes, "DequantizeLinear", &HostNode::op_type) > 0;
    if (graph.is_body()) return match_body(graph);
    const std::vector<const HostNode*> context_nodes = find_context_nodes(graph);
    if (!context_nodes.empty()) return load_context_nodes(graph, context_nodes);
    if (folder_.empty()) load_folder(artifacts_folder(graph));
    std::vector<Region> regions;
    try {
      for (size_t i = 0; i < artifacts_.subgraphs.size(); ++i) {
        if (artifacts_.subgraphs[i].body.empty()) regions.push_back(match(graph, i));
      }
    } catch (const Error&) {
      if (same_files_) check_fixed_sizes(artifacts_.fixed_sizes, graph, {});  // The likelier cause, if they differ.
      throw;
    }
    check_fixed_sizes(artifacts_.fixed_sizes, graph, regions);
    return regions;
  }

  // Whatever goes wrong here is reported later, when the model's own graph has been shown.
  std::vector<Region> match_body(const HostGraph& graph) {
    if (wants_context_model(settings())) return {};  // ONNX Runtime writes no EPContext nodes into bodies.
    try {
      if (folder_.empty()) load_folder(artifacts_folder(graph));
    } catch (const Error&) {  // An EPContext model needs no folder.
      return {};
    }
    std::vector<Region> regions;
    for (size_t i = 0; i < artifacts_.subgraphs.size(); ++i) {
      const StoredSubgraph& subgraph = artifacts_.subgraphs[i];
      if (taken_.contains(i) || subgraph.body.empty() || (subgraph.names_repeat && subgraph.body != graph.label()))
        continue;
      try {
        Region region = match(graph, i);
        if (std::ranges::count(regions, region.outputs, &Region::outputs) == 0) regions.push_back(std::move(region));
      } catch (const Error&) {  // It may lie in another body.
      }
    }
    return regions;
  }

  void check_bodies() const {
    for (size_t i = 0; i < artifacts_.subgraphs.size(); ++i) {
      const StoredSubgraph& subgraph = artifacts_.subgraphs[i];
      if (taken_.contains(i) || subgraph.body.empty()) continue;
      if (wants_context_model(settings())) return log().warn(kBodiesNeedFolder);
      fail("the artifacts in '", folder_,
           "' do not fit this model: no body of an If, Loop or Scan has the nodes and weights that compute '",
           subgraph.boundary.outputs.at(0)[0], "'. ", remedy_for_misfit());
    }
  }

  std::vector<Region> load_context_nodes(const HostGraph& graph, const std::vector<const HostNode*>& nodes) {
    artifacts_ = {};
    if (wants_context_model(settings())) artifacts_.record = read_context_record(nodes);
    std::vector<Region> regions;
    for (const HostNode* node : nodes) {
      artifacts_.subgraphs.push_back(read_context_node(*node, model_path_, settings()));
      regions.push_back(find_region(graph, artifacts_.subgraphs.back().boundary));
      regions.back().number = regions.size() - 1;
    }
    return regions;
  }

  void load_folder(const std::string& folder) {
    artifacts_ = read_artifacts(folder);
    folder_ = folder;
    unfinished_ = unfinished_calibration(folder);
    same_files_ = !artifacts_.model_hash.empty() && !model_path_.empty() &&
                  artifacts_.model_hash == hash_of_model(model_path_, artifacts_.external_data);
    files_replaced_ = !artifacts_.external_data.empty() && settings().replaced_weights->replaces_files_of(model_path_);
  }

  Region match(const HostGraph& graph, size_t number) const try {
    const StoredSubgraph& subgraph = artifacts_.subgraphs[number];
    Region region = find_region(graph, subgraph.boundary);
    region.number = number;
    require((same_files_ && !files_replaced_ && !subgraph.names_repeat) || has_hash(region, subgraph.hash),
            "the nodes or weights that compute '", subgraph.boundary.outputs.at(0)[0], "' differ");
    return region;
  } catch (const Error& error) {
    fail("the artifacts in '", folder_, "' do not fit this model: ", error.what(), ". ", remedy_for_misfit(),
         unfinished_.empty() ? "" : ". A later calibration stopped after " + unfinished_ + " frames");
  }

  const char* remedy_for_misfit() const {
    if (files_replaced_) {
      return "This session replaces the model's external weights, which are compiled in. Compile with the same "
             "weights, and at the same graph optimisation level";
    }
    if (same_files_) {
      return "The file is the same, but ONNX Runtime has rewritten it differently. Use the same graph optimisation "
             "level for both steps, compile again, or ship an EPContext model";
    }
    if (!artifacts_.model_hash.empty() && !model_path_.empty()) return "The model has changed since; compile it again";
    return "If the model has changed, compile it again. If not, another optimisation level or version of ONNX Runtime "
           "has rewritten it: load it by its path in both steps, or ship an EPContext model. Free-dimension overrides "
           "and external initializers must also be the same in both steps";
  }

  void start() override {
    check_bodies();
    if (!unfinished_.empty()) {
      log().warn("the latest calibration into '" + folder_ + "' has had only " + unfinished_ +
                 " frames, so the artifacts of an earlier one are used");
    }
    if (!options().text("object_detection:meta_layers_names_list").empty() &&
        std::ranges::none_of(artifacts_.subgraphs, follows_a_prototxt)) {
      log().warn(
          "the object_detection options have no effect: these artifacts were compiled with the model's own tail, and "
          "keep it");
    }
    if (const TraceSettings trace(options()); trace.writes_files()) log().note("traces go to " + trace.folder);
  }

  std::unique_ptr<Kernel> make_kernel(size_t index, const Ports& ports, OrtNode** context_node) override {
    StoredSubgraph subgraph = std::move(artifacts_.subgraphs[index]);
    artifacts_.subgraphs[index].body = subgraph.body;
    taken_.insert(index);
    if (!report_) report_.emplace(options().text("on_out_of_range"), log());
    if (wants_context_model(settings())) {
      const Buffer network = without_unwanted_outputs(subgraph.network, ports);
      requirements_.add(network.bytes());
      *context_node = make_context_node(index, network.bytes(), ports, model_path_, settings(), artifacts_.record);
    }
    auto kernel =
        make_network_kernel(index, std::move(subgraph), ports, TraceSettings(options()), log(), *report_, is_qdq_);
    return guard_fixed_sizes(std::move(kernel), artifacts_.fixed_sizes, ports);
  }

  std::map<std::string, int64_t> out_of_range() const override {
    return report_ ? report_->counts() : Provider::out_of_range();
  }

  std::string why_nothing_is_offloaded() const override {
    if (folder_.empty()) return "it has no nodes";
    if (!artifacts_.subgraphs.empty()) return kBodiesNeedFolder;
    return "the artifacts in '" + folder_ + "' hold no subgraph; tempDir/graphvizInfo.txt there gives the reasons";
  }

  std::string model_path_, folder_, unfinished_;
  Artifacts artifacts_;
  std::set<size_t> taken_;  // The subgraphs that have a kernel.
  bool same_files_ = false, files_replaced_ = false, is_qdq_ = false;
  std::optional<RangeReport> report_;
  Requirements requirements_;
};

}  // namespace

std::unique_ptr<Provider> make_execution_provider(SessionSettings settings) {
  return std::make_unique<ExecutionProvider>(std::move(settings));
}

}  // namespace tidl
