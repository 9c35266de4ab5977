// A library of one custom operator, example.SoftShrink. It knows nothing of tidl-ep. See docs/custom-layers.md.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <memory>

namespace {

constexpr float kThreshold = 0.25f;

void soft_shrink(const Ort::Custom::Tensor<float>& input, Ort::Custom::Tensor<float>& output) {
  std::transform(input.Data(), input.Data() + input.NumberOfElement(), output.Allocate(input.Shape()),
                 [](float x) { return x - std::clamp(x, -kThreshold, kThreshold); });
}

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static const std::unique_ptr<Ort::Custom::OrtLiteCustomOp> op(
      Ort::Custom::CreateLiteCustomOp("SoftShrink", "CPUExecutionProvider", soft_shrink));
  static const Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain domain("example");
    domain.Add(op.get());
    return domain;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
