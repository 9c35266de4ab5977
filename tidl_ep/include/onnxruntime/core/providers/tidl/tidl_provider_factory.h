// The C functions that TI's build of ONNX Runtime adds, for the stock ONNX Runtime 1.24 or later. Link to
// libtidl_ep_provider.so. Sources written for either generation of TI's header build unchanged; binaries must be
// rebuilt.
#pragma once

#ifndef TIDL_EP_BUILDING_LIBRARY
#include <onnxruntime_c_api.h>
#endif
#include <stddef.h>
#include <stdint.h>

#define TIDL_MAX_STRING_LENGTH 512
#define TIDL_MAX_SUBGRAPH_DATA 128
#define TIDL_MAX_OPTIONS 24

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  char key[TIDL_MAX_STRING_LENGTH];
  char value[TIDL_MAX_STRING_LENGTH];
} c_api_tidl_option_pair;

typedef struct {
  // The first generation writes these. The last three concern TI's hardware, and are never read.
  int debug_level;
  char artifacts_folder[TIDL_MAX_STRING_LENGTH];
  int priority;
  float max_pre_empt_delay;
  int core_number;

  // The second fills these through OrtSessionOptionsSet_Tidl. A pair overrides the field of its name.
  c_api_tidl_option_pair option[TIDL_MAX_OPTIONS];
  int count;

  uint64_t tidl_ep_mark;  // Shows that the pairs are not what malloc left.
} c_api_tidl_options;

// Nanoseconds on CLOCK_MONOTONIC. The DDR counters are 0.
typedef struct {
  uint64_t run_start, run_end;
  uint64_t ddr_read_start, ddr_read_end, ddr_write_start, ddr_write_end;
  uint64_t copy_in_start[TIDL_MAX_SUBGRAPH_DATA], copy_in_end[TIDL_MAX_SUBGRAPH_DATA];
  uint64_t proc_start[TIDL_MAX_SUBGRAPH_DATA], proc_end[TIDL_MAX_SUBGRAPH_DATA];
  uint64_t copy_out_start[TIDL_MAX_SUBGRAPH_DATA], copy_out_end[TIDL_MAX_SUBGRAPH_DATA];
  uint32_t num_subgraph_data;
} c_api_tidl_benchmark_data;

// Each function returns null, or a status that the caller releases.

// Both clear the options. They are the first and the second generation's names.
OrtStatus* OrtSessionsOptionsSetDefault_Tidl(c_api_tidl_options* options);
OrtStatus* OrtSessionOptionsInitialize_Tidl(c_api_tidl_options* options);

// Adds or replaces any provider option. Its value is checked when the session is created.
OrtStatus* OrtSessionOptionsSet_Tidl(c_api_tidl_options* options, const char* key, const char* value);
OrtStatus* OrtSessionOptionsGet_Tidl(const c_api_tidl_options* options, const char* key, char* value, size_t size);

// Copies the options. Create the OrtEnv first if it needs settings of its own: this registers the provider there.
OrtStatus* OrtSessionOptionsAppendExecutionProvider_Tidl(OrtSessionOptions* session_options,
                                                         const c_api_tidl_options* options);

// Of the latest run, and of its first TIDL_MAX_SUBGRAPH_DATA subgraphs. All zero for a session without the provider.
OrtStatus* OrtSessionGetTIBenchmarkData_Tidl(OrtSession* session, c_api_tidl_benchmark_data* data);

// Does nothing: tensors always have the shapes that the model declares.
OrtStatus* OrtSessionDisableIOValidation_Tidl(OrtSession* session);

#ifdef __cplusplus
}
#endif
