// The path by which programs for TI's ONNX Runtime include this header. Stock packages keep it in different places,
// and all export its one function.
#pragma once

#include <onnxruntime_c_api.h>

#ifdef __cplusplus
extern "C" {
#endif

ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_CPU, OrtSessionOptions* options, int use_arena);

#ifdef __cplusplus
}
#endif
