// The part of ONNX Runtime's C interface that the provider uses. Its wheels ship no headers, and its tables only grow
// at their ends, so a position and a signature are all that a call needs. Enumerations appear as int.
// scripts/checks/c_api.sh checks everything here against the real headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <tuple>
#include <type_traits>

struct OrtApi;
struct OrtApiBase;
struct OrtDataTransferImpl;
struct OrtEnv;
struct OrtEp;
struct OrtEpApi;
struct OrtEpDevice;
struct OrtEpFactory;
struct OrtEpGraphSupportInfo;
struct OrtEpProfilerImpl;
struct OrtGraph;
struct OrtHardwareDevice;
struct OrtKernelContext;
struct OrtKeyValuePairs;
struct OrtLogger;
struct OrtMapTypeInfo;
struct OrtMemoryInfo;
struct OrtModelEditorApi;
struct OrtNode;
struct OrtNodeComputeContext;
struct OrtNodeComputeInfo;
struct OrtNodeFusionOptions;
struct OrtOpAttr;
struct OrtOptionalTypeInfo;
struct OrtProfilingEvent;
struct OrtProfilingEventsContainer;
struct OrtRunOptions;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtTypeInfo;
struct OrtValue;
struct OrtValueInfo;

namespace tidl::ort {

constexpr uint32_t kApiVersion = 24;

// Never ORT_EP_FAIL, after which Python would quietly run the model on the CPU provider.
constexpr int kFail = 1, kInvalidArgument = 2;
constexpr int kKernelEvent = 2;
enum Compatibility { kNotApplicable, kOptimal, kUnsupported = 3 };
constexpr int kCpuDevice = 0;
constexpr int kDeviceAllocator = 0, kDefaultMemory = 0;
enum ValueKind { kTensorValue = 1, kSequenceValue, kMapValue, kSparseValue = 5, kOptionalValue };
enum Severity { kWarning = 2, kError = 3 };
enum AttributeType { kInt = 1, kInts, kFloat, kFloats, kString, kStrings, kGraph, kTensor };
enum ElementType { kFloat32 = 1, kUint8 = 2, kInt8 = 3, kInt16 = 5, kInt32 = 6, kInt64 = 7, kText = 8 };
constexpr int kFloat16 = 10;
enum LateElementType { kUint2 = 24, kInt2, kFloat8E8M0 };  // ONNX numbers these differently.

// Finds the tables. Throws Error if this ONNX Runtime is too old.
void connect(const OrtApiBase* base);

// Throws Error for a failure, and releases it.
void check(OrtStatus* status);

template <class Table>
inline const Table* table = nullptr;

template <class Table, size_t Position, class Signature>
struct Slot;

template <class Table, size_t Position, class Result, class... Parameters>
struct Slot<Table, Position, Result(Parameters...)> {
  Result unchecked(Parameters... arguments) const {
    return reinterpret_cast<Result (*const*)(Parameters...)>(table<Table>)[Position](arguments...);
  }
  auto operator()(Parameters... arguments) const {
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      if (OrtStatus* status = unchecked(arguments...)) check(status);
    } else {
      return unchecked(arguments...);
    }
  }
  // Returns what the function writes through its last parameter.
  template <class... Arguments>
  auto get(Arguments... arguments) const {
    std::remove_pointer_t<std::tuple_element_t<sizeof...(Arguments), std::tuple<Parameters...>>> result{};
    (*this)(arguments..., &result);
    return result;
  }
};

using Status = OrtStatus*;
using Text = const char*;
using TensorInfo = OrtTensorTypeAndShapeInfo;

// clang-format off
#define TIDL_ORT_SLOTS(SLOT) \
  SLOT(OrtApiBase, 0, GetApi, const OrtApi*(uint32_t)) \
  SLOT(OrtApiBase, 1, GetVersionString, Text()) \
  SLOT(OrtApi, 0, CreateStatus, Status(int, Text)) \
  SLOT(OrtApi, 2, GetErrorMessage, Text(const OrtStatus*)) \
  SLOT(OrtApi, 3, CreateEnv, Status(int, Text, OrtEnv**)) \
  SLOT(OrtApi, 12, CloneSessionOptions, Status(const OrtSessionOptions*, OrtSessionOptions**)) \
  SLOT(OrtApi, 39, CreateRunOptions, Status(OrtRunOptions**)) \
  SLOT(OrtApi, 46, RunOptionsSetTerminate, Status(OrtRunOptions*)) \
  SLOT(OrtApi, 49, CreateTensorWithDataAsOrtValue, \
       Status(const OrtMemoryInfo*, void*, size_t, const int64_t*, size_t, int, OrtValue**)) \
  SLOT(OrtApi, 51, GetTensorMutableData, Status(OrtValue*, void**)) \
  SLOT(OrtApi, 55, CastTypeInfoToTensorInfo, Status(const OrtTypeInfo*, const TensorInfo**)) \
  SLOT(OrtApi, 56, GetOnnxTypeFromTypeInfo, Status(const OrtTypeInfo*, int*)) \
  SLOT(OrtApi, 60, GetTensorElementType, Status(const TensorInfo*, int*)) \
  SLOT(OrtApi, 61, GetDimensionsCount, Status(const TensorInfo*, size_t*)) \
  SLOT(OrtApi, 62, GetDimensions, Status(const TensorInfo*, int64_t*, size_t)) \
  SLOT(OrtApi, 63, GetSymbolicDimensions, Status(const TensorInfo*, Text*, size_t)) \
  SLOT(OrtApi, 69, CreateCpuMemoryInfo, Status(int, int, OrtMemoryInfo**)) \
  SLOT(OrtApi, 90, KernelContext_GetInput, Status(const OrtKernelContext*, size_t, const OrtValue**)) \
  SLOT(OrtApi, 91, KernelContext_GetOutput, Status(OrtKernelContext*, size_t, const int64_t*, size_t, OrtValue**)) \
  SLOT(OrtApi, 93, ReleaseStatus, void(OrtStatus*)) \
  SLOT(OrtApi, 94, ReleaseMemoryInfo, void(OrtMemoryInfo*)) \
  SLOT(OrtApi, 96, ReleaseValue, void(OrtValue*)) \
  SLOT(OrtApi, 97, ReleaseRunOptions, void(OrtRunOptions*)) \
  SLOT(OrtApi, 98, ReleaseTypeInfo, void(OrtTypeInfo*)) \
  SLOT(OrtApi, 100, ReleaseSessionOptions, void(OrtSessionOptions*)) \
  SLOT(OrtApi, 103, CastTypeInfoToMapTypeInfo, Status(const OrtTypeInfo*, const OrtMapTypeInfo**)) \
  SLOT(OrtApi, 104, CastTypeInfoToSequenceTypeInfo, Status(const OrtTypeInfo*, const OrtSequenceTypeInfo**)) \
  SLOT(OrtApi, 105, GetMapKeyType, Status(const OrtMapTypeInfo*, int*)) \
  SLOT(OrtApi, 106, GetMapValueType, Status(const OrtMapTypeInfo*, OrtTypeInfo**)) \
  SLOT(OrtApi, 107, GetSequenceElementType, Status(const OrtSequenceTypeInfo*, OrtTypeInfo**)) \
  SLOT(OrtApi, 127, GetStringTensorElementLength, Status(const OrtValue*, size_t, size_t*)) \
  SLOT(OrtApi, 128, GetStringTensorElement, Status(const OrtValue*, size_t, size_t, void*)) \
  SLOT(OrtApi, 150, AddInitializer, Status(OrtSessionOptions*, Text, const OrtValue*)) \
  SLOT(OrtApi, 210, AddExternalInitializers, Status(OrtSessionOptions*, const Text*, const OrtValue* const*, size_t)) \
  SLOT(OrtApi, 211, CreateOpAttr, Status(Text, const void*, int, int, OrtOpAttr**)) \
  SLOT(OrtApi, 212, ReleaseOpAttr, void(OrtOpAttr*)) \
  SLOT(OrtApi, 248, Logger_GetLoggingSeverityLevel, Status(const OrtLogger*, int*)) \
  SLOT(OrtApi, 250, CastTypeInfoToOptionalTypeInfo, Status(const OrtTypeInfo*, const OrtOptionalTypeInfo**)) \
  SLOT(OrtApi, 251, GetOptionalContainedTypeInfo, Status(const OrtOptionalTypeInfo*, OrtTypeInfo**)) \
  SLOT(OrtApi, 272, ReadOpAttr, Status(const OrtOpAttr*, int, void*, size_t, size_t*)) \
  SLOT(OrtApi, 274, KernelContext_ParallelFor, \
       Status(const OrtKernelContext*, void (*)(void*, size_t), size_t, size_t, void*)) \
  SLOT(OrtApi, 279, AddExternalInitializersFromFilesInMemory, \
       Status(OrtSessionOptions*, const Text*, char* const*, const size_t*, size_t)) \
  SLOT(OrtApi, 284, SetEpDynamicOptions, Status(OrtSession*, const Text*, const Text*, size_t)) \
  SLOT(OrtApi, 289, GetValueInfoName, Status(const OrtValueInfo*, Text*)) \
  SLOT(OrtApi, 290, GetValueInfoTypeInfo, Status(const OrtValueInfo*, const OrtTypeInfo**)) \
  SLOT(OrtApi, 291, GetModelEditorApi, const OrtModelEditorApi*()) \
  SLOT(OrtApi, 295, CreateKeyValuePairs, void(OrtKeyValuePairs**)) \
  SLOT(OrtApi, 296, AddKeyValuePair, void(OrtKeyValuePairs*, Text, Text)) \
  SLOT(OrtApi, 298, GetKeyValuePairs, void(const OrtKeyValuePairs*, const Text**, const Text**, size_t*)) \
  SLOT(OrtApi, 300, ReleaseKeyValuePairs, void(OrtKeyValuePairs*)) \
  SLOT(OrtApi, 301, RegisterExecutionProviderLibrary, Status(OrtEnv*, Text, Text)) \
  SLOT(OrtApi, 303, GetEpDevices, Status(const OrtEnv*, const OrtEpDevice* const**, size_t*)) \
  SLOT(OrtApi, 304, SessionOptionsAppendExecutionProvider_V2, \
       Status(OrtSessionOptions*, OrtEnv*, const OrtEpDevice* const*, size_t, const Text*, const Text*, size_t)) \
  SLOT(OrtApi, 307, HardwareDevice_Type, int(const OrtHardwareDevice*)) \
  SLOT(OrtApi, 312, EpDevice_EpName, Text(const OrtEpDevice*)) \
  SLOT(OrtApi, 317, GetEpApi, const OrtEpApi*()) \
  SLOT(OrtApi, 318, GetTensorSizeInBytes, Status(const OrtValue*, size_t*)) \
  SLOT(OrtApi, 326, ValueInfo_GetInitializerValue, Status(const OrtValueInfo*, const OrtValue**)) \
  SLOT(OrtApi, 329, ValueInfo_IsOptionalGraphInput, Status(const OrtValueInfo*, bool*)) \
  SLOT(OrtApi, 331, ValueInfo_IsConstantInitializer, Status(const OrtValueInfo*, bool*)) \
  SLOT(OrtApi, 333, Graph_GetName, Status(const OrtGraph*, Text*)) \
  SLOT(OrtApi, 334, Graph_GetModelPath, Status(const OrtGraph*, Text*)) \
  SLOT(OrtApi, 335, Graph_GetOnnxIRVersion, Status(const OrtGraph*, int64_t*)) \
  SLOT(OrtApi, 336, Graph_GetNumOperatorSets, Status(const OrtGraph*, size_t*)) \
  SLOT(OrtApi, 337, Graph_GetOperatorSets, Status(const OrtGraph*, Text*, int64_t*, size_t)) \
  SLOT(OrtApi, 338, Graph_GetNumInputs, Status(const OrtGraph*, size_t*)) \
  SLOT(OrtApi, 339, Graph_GetInputs, Status(const OrtGraph*, const OrtValueInfo**, size_t)) \
  SLOT(OrtApi, 340, Graph_GetNumOutputs, Status(const OrtGraph*, size_t*)) \
  SLOT(OrtApi, 341, Graph_GetOutputs, Status(const OrtGraph*, const OrtValueInfo**, size_t)) \
  SLOT(OrtApi, 342, Graph_GetNumInitializers, Status(const OrtGraph*, size_t*)) \
  SLOT(OrtApi, 343, Graph_GetInitializers, Status(const OrtGraph*, const OrtValueInfo**, size_t)) \
  SLOT(OrtApi, 344, Graph_GetNumNodes, Status(const OrtGraph*, size_t*)) \
  SLOT(OrtApi, 345, Graph_GetNodes, Status(const OrtGraph*, const OrtNode**, size_t)) \
  SLOT(OrtApi, 346, Graph_GetParentNode, Status(const OrtGraph*, const OrtNode**)) \
  SLOT(OrtApi, 348, Node_GetId, Status(const OrtNode*, size_t*)) \
  SLOT(OrtApi, 349, Node_GetName, Status(const OrtNode*, Text*)) \
  SLOT(OrtApi, 350, Node_GetOperatorType, Status(const OrtNode*, Text*)) \
  SLOT(OrtApi, 351, Node_GetDomain, Status(const OrtNode*, Text*)) \
  SLOT(OrtApi, 352, Node_GetSinceVersion, Status(const OrtNode*, int*)) \
  SLOT(OrtApi, 353, Node_GetNumInputs, Status(const OrtNode*, size_t*)) \
  SLOT(OrtApi, 354, Node_GetInputs, Status(const OrtNode*, const OrtValueInfo**, size_t)) \
  SLOT(OrtApi, 355, Node_GetNumOutputs, Status(const OrtNode*, size_t*)) \
  SLOT(OrtApi, 356, Node_GetOutputs, Status(const OrtNode*, const OrtValueInfo**, size_t)) \
  SLOT(OrtApi, 357, Node_GetNumImplicitInputs, Status(const OrtNode*, size_t*)) \
  SLOT(OrtApi, 358, Node_GetImplicitInputs, Status(const OrtNode*, const OrtValueInfo**, size_t)) \
  SLOT(OrtApi, 359, Node_GetNumAttributes, Status(const OrtNode*, size_t*)) \
  SLOT(OrtApi, 360, Node_GetAttributes, Status(const OrtNode*, const OrtOpAttr**, size_t)) \
  SLOT(OrtApi, 362, OpAttr_GetTensorAttributeAsOrtValue, Status(const OrtOpAttr*, OrtValue**)) \
  SLOT(OrtApi, 363, OpAttr_GetType, Status(const OrtOpAttr*, int*)) \
  SLOT(OrtApi, 364, OpAttr_GetName, Status(const OrtOpAttr*, Text*)) \
  SLOT(OrtApi, 365, Node_GetNumSubgraphs, Status(const OrtNode*, size_t*)) \
  SLOT(OrtApi, 366, Node_GetSubgraphs, Status(const OrtNode*, const OrtGraph**, size_t, Text*)) \
  SLOT(OrtApi, 368, Node_GetEpName, Status(const OrtNode*, Text*)) \
  SLOT(OrtApi, 378, GetTensorData, Status(const OrtValue*, const void**)) \
  SLOT(OrtApi, 379, GetSessionOptionsConfigEntries, Status(const OrtSessionOptions*, OrtKeyValuePairs**)) \
  SLOT(OrtApi, 390, TensorTypeAndShape_HasShape, bool(const TensorInfo*)) \
  SLOT(OrtApi, 414, GetTensorElementTypeAndShapeDataReference, \
       Status(const OrtValue*, int*, const int64_t**, size_t*)) \
  SLOT(OrtEpApi, 0, CreateEpDevice, \
       Status(OrtEpFactory*, const OrtHardwareDevice*, const OrtKeyValuePairs*, const OrtKeyValuePairs*, \
              OrtEpDevice**)) \
  SLOT(OrtEpApi, 2, EpGraphSupportInfo_AddNodesToFuse, \
       Status(OrtEpGraphSupportInfo*, const OrtNode* const*, size_t, const OrtNodeFusionOptions*)) \
  SLOT(OrtModelEditorApi, 6, CreateNode, \
       Status(Text, Text, Text, const Text*, size_t, const Text*, size_t, OrtOpAttr**, size_t, OrtNode**))

// From version 25 on. Only a profiler calls them, and no earlier version asks for one.
#define TIDL_ORT_PROFILER_SLOTS(SLOT) \
  SLOT(OrtEpApi, 65, CreateProfilingEvent, \
       Status(int, int32_t, int32_t, Text, int64_t, int64_t, const Text*, const Text*, size_t, OrtProfilingEvent**)) \
  SLOT(OrtEpApi, 66, ReleaseProfilingEvent, void(OrtProfilingEvent*)) \
  SLOT(OrtEpApi, 72, ProfilingEventsContainer_AddEvents, \
       Status(OrtProfilingEventsContainer*, const OrtProfilingEvent* const*, size_t))
// clang-format on

#define TIDL_DECLARE_SLOT(Table, position, name, ...) inline constexpr Slot<Table, position, __VA_ARGS__> name;
TIDL_ORT_SLOTS(TIDL_DECLARE_SLOT)
TIDL_ORT_PROFILER_SLOTS(TIDL_DECLARE_SLOT)
#undef TIDL_DECLARE_SLOT

template <auto& Release>
struct Releaser {
  void operator()(auto* object) const { Release(object); }
};

template <class T, auto& Release>
using Owned = std::unique_ptr<T, Releaser<Release>>;

// The tables that we fill in. Each ends in null slots, which stand for the optional functions of later versions.
constexpr uint32_t kTableVersion = 23, kProfilerVersion = 25;
constexpr size_t kSpareSlots = 48;

struct EpFactory {
  uint32_t ort_version_supported = kTableVersion;
  Text (*GetName)(const OrtEpFactory*);
  Text (*GetVendor)(const OrtEpFactory*);
  Status (*GetSupportedDevices)(OrtEpFactory*, const OrtHardwareDevice* const*, size_t, OrtEpDevice**, size_t, size_t*);
  Status (*CreateEp)(OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                     const OrtSessionOptions*, const OrtLogger*, OrtEp**);
  void (*ReleaseEp)(OrtEpFactory*, OrtEp*);
  uint32_t (*GetVendorId)(const OrtEpFactory*);
  Text (*GetVersion)(const OrtEpFactory*);
  Status (*ValidateCompiledModelCompatibilityInfo)(OrtEpFactory*, const OrtHardwareDevice* const*, size_t, Text, int*);
  void* unused[2] = {};
  Status (*CreateDataTransfer)(OrtEpFactory*, OrtDataTransferImpl**);
  bool (*IsStreamAware)(const OrtEpFactory*);
  void* spare[kSpareSlots] = {};
};

struct Ep {
  uint32_t ort_version_supported = kProfilerVersion;
  Text (*GetName)(const OrtEp*);
  Status (*GetCapability)(OrtEp*, const OrtGraph*, OrtEpGraphSupportInfo*);
  Status (*Compile)(OrtEp*, const OrtGraph**, const OrtNode**, size_t, OrtNodeComputeInfo**, OrtNode**);
  void (*ReleaseNodeComputeInfos)(OrtEp*, OrtNodeComputeInfo**, size_t);
  void* unused[2] = {};
  Status (*SetDynamicOptions)(OrtEp*, const Text*, const Text*, size_t);
  Status (*OnRunStart)(OrtEp*, const OrtRunOptions*);
  Status (*OnRunEnd)(OrtEp*, const OrtRunOptions*, bool);
  void* no_allocator_or_stream[2] = {};
  Text (*GetCompiledModelCompatibilityInfo)(OrtEp*, const OrtGraph*);
  void* no_registry_or_sync[3] = {};
  Status (*CreateProfiler)(OrtEp*, OrtEpProfilerImpl**);
  void* spare[kSpareSlots] = {};
};

struct EpProfilerImpl {
  uint32_t ort_version_supported = kProfilerVersion;
  void (*Release)(OrtEpProfilerImpl*);
  Status (*StartProfiling)(OrtEpProfilerImpl*, int64_t);
  Status (*StartEvent)(OrtEpProfilerImpl*, uint64_t);
  Status (*StopEvent)(OrtEpProfilerImpl*, uint64_t, const OrtProfilingEvent*);
  Status (*EndProfiling)(OrtEpProfilerImpl*, OrtProfilingEventsContainer*);
  void* spare[kSpareSlots] = {};
};

struct NodeComputeInfo {
  uint32_t ort_version_supported = kTableVersion;
  Status (*CreateState)(OrtNodeComputeInfo*, OrtNodeComputeContext*, void**);
  Status (*Compute)(OrtNodeComputeInfo*, void*, OrtKernelContext*);
  void (*ReleaseState)(OrtNodeComputeInfo*, void*);
  void* spare[kSpareSlots] = {};
};

struct NodeFusionOptions {
  uint32_t ort_version_supported = kTableVersion;
  bool drop_constant_initializers = true;
  void* spare[kSpareSlots] = {};
};

// A table together with the object that it serves. ONNX Runtime sees only the table.
template <class Table, class Object>
struct Handle {
  Table functions;
  Object* object;

  static Object& object_of(const void* handle) { return *static_cast<const Handle*>(handle)->object; }
};

// The exception being handled, as a status.
OrtStatus* current_failure() noexcept;

// No exception may cross into ONNX Runtime.
template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_failure();
  }
}

}  // namespace tidl::ort
