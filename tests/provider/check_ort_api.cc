// Compiles only if csrc/provider/ort_api.h agrees with ONNX Runtime's real headers.

#include <onnxruntime_c_api.h>

#include "provider/ort_api.h"

namespace tidl::ort {
namespace {

// A type as ort_api.h spells it: enumerations are int, and nothing is noexcept.
template <class T>
struct Plain {
  using type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <class T>
struct Plain<T*> {
  using type = typename Plain<T>::type*;
};
template <class Result, class... Parameters, bool Noexcept>
struct Plain<Result(Parameters...) noexcept(Noexcept)> {
  using type = typename Plain<Result>::type(typename Plain<Parameters>::type...);
};

#define CHECK_SLOT(Table, position, name, ...)                      \
  static_assert(offsetof(Table, name) == position * sizeof(void*)); \
  static_assert(std::is_same_v<Plain<decltype(Table::name)>::type, std::add_pointer_t<__VA_ARGS__>>);
TIDL_ORT_SLOTS(CHECK_SLOT)

#define CHECK_FIELD(Table, name)                                      \
  static_assert(offsetof(Table, name) == offsetof(Ort##Table, name)); \
  static_assert(std::is_same_v<decltype(Table::name), Plain<decltype(Ort##Table::name)>::type>)
#define CHECK_TABLE(Table)                            \
  static_assert(sizeof(Table) >= sizeof(Ort##Table)); \
  CHECK_FIELD(Table, ort_version_supported)

CHECK_TABLE(EpFactory);
CHECK_FIELD(EpFactory, GetName);
CHECK_FIELD(EpFactory, GetVendor);
CHECK_FIELD(EpFactory, GetSupportedDevices);
CHECK_FIELD(EpFactory, CreateEp);
CHECK_FIELD(EpFactory, ReleaseEp);
CHECK_FIELD(EpFactory, GetVendorId);
CHECK_FIELD(EpFactory, GetVersion);
CHECK_FIELD(EpFactory, ValidateCompiledModelCompatibilityInfo);
CHECK_FIELD(EpFactory, CreateDataTransfer);
CHECK_FIELD(EpFactory, IsStreamAware);

CHECK_TABLE(Ep);
CHECK_FIELD(Ep, GetName);
CHECK_FIELD(Ep, GetCapability);
CHECK_FIELD(Ep, Compile);
CHECK_FIELD(Ep, ReleaseNodeComputeInfos);
CHECK_FIELD(Ep, SetDynamicOptions);
CHECK_FIELD(Ep, OnRunStart);
CHECK_FIELD(Ep, OnRunEnd);
CHECK_FIELD(Ep, GetCompiledModelCompatibilityInfo);

CHECK_TABLE(NodeComputeInfo);
CHECK_FIELD(NodeComputeInfo, CreateState);
CHECK_FIELD(NodeComputeInfo, Compute);
CHECK_FIELD(NodeComputeInfo, ReleaseState);

CHECK_TABLE(NodeFusionOptions);
CHECK_FIELD(NodeFusionOptions, drop_constant_initializers);

constexpr bool same(int ours, int theirs) { return ours == theirs; }

#if ORT_API_VERSION >= 25
TIDL_ORT_PROFILER_SLOTS(CHECK_SLOT)
CHECK_FIELD(Ep, CreateProfiler);
CHECK_TABLE(EpProfilerImpl);
CHECK_FIELD(EpProfilerImpl, Release);
CHECK_FIELD(EpProfilerImpl, StartProfiling);
CHECK_FIELD(EpProfilerImpl, StartEvent);
CHECK_FIELD(EpProfilerImpl, StopEvent);
CHECK_FIELD(EpProfilerImpl, EndProfiling);
static_assert(same(kKernelEvent, OrtProfilingEventCategory_KERNEL));
#endif

static_assert(kApiVersion <= ORT_API_VERSION);
static_assert(same(kInvalidArgument, ORT_INVALID_ARGUMENT));
static_assert(same(kNotApplicable, OrtCompiledModelCompatibility_EP_NOT_APPLICABLE));
static_assert(same(kOptimal, OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL));
static_assert(same(kUnsupported, OrtCompiledModelCompatibility_EP_UNSUPPORTED));
static_assert(same(kFail, ORT_FAIL) && same(kCpuDevice, OrtHardwareDeviceType_CPU));
static_assert(same(kDeviceAllocator, OrtDeviceAllocator) && same(kDefaultMemory, OrtMemTypeDefault));
static_assert(same(kTensorValue, ONNX_TYPE_TENSOR) && same(kSparseValue, ONNX_TYPE_SPARSETENSOR));
static_assert(same(kSequenceValue, ONNX_TYPE_SEQUENCE) && same(kMapValue, ONNX_TYPE_MAP));
static_assert(same(kOptionalValue, ONNX_TYPE_OPTIONAL));
static_assert(same(kWarning, ORT_LOGGING_LEVEL_WARNING) && same(kError, ORT_LOGGING_LEVEL_ERROR));
static_assert(same(kInt, ORT_OP_ATTR_INT) && same(kInts, ORT_OP_ATTR_INTS));
static_assert(same(kFloat, ORT_OP_ATTR_FLOAT) && same(kFloats, ORT_OP_ATTR_FLOATS));
static_assert(same(kString, ORT_OP_ATTR_STRING) && same(kStrings, ORT_OP_ATTR_STRINGS));
static_assert(same(kGraph, ORT_OP_ATTR_GRAPH) && same(kTensor, ORT_OP_ATTR_TENSOR));
static_assert(same(kFloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16));
static_assert(same(kFloat32, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) && same(kText, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING));
static_assert(same(kUint8, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8) && same(kInt8, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8));
static_assert(same(kInt16, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16) && same(kInt32, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32));
static_assert(same(kInt64, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64));
static_assert(same(kUint2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2) && same(kInt2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2));

}  // namespace
}  // namespace tidl::ort
