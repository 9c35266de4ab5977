// Each layer as an event in ONNX Runtime's profile.
#pragma once

#include <memory>

#include "provider/ort_api.h"
#include "runtime/observer.h"
#include "runtime/plan.h"

namespace tidl {

// For OrtEp::CreateProfiler. ONNX Runtime releases it.
OrtEpProfilerImpl* make_profiler();

class Profile;

// The profile that the node now running on this thread belongs to. Null unless the session or the run is profiled.
std::shared_ptr<Profile> current_profile();

// Records one run of a subgraph. Make it on the thread that ONNX Runtime called, under whose node the layers then
// stand.
class ProfiledRun final : public Observer {
 public:
  ProfiledRun(Profile& profile, size_t subgraph, const GraphDef& graph);

  void stage_begins(const Plan& plan) override { plan_ = &plan; }
  void layer_done(size_t layer, double seconds, std::span<const TensorView> outputs) override;

 private:
  Profile& profile_;
  size_t subgraph_;
  const GraphDef& graph_;
  const Plan* plan_ = nullptr;
  int32_t thread_;
};

}  // namespace tidl
