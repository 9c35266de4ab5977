// Fills in TI's options in each way that programs do, and opens a profiled session with each. Arguments: MODEL
// ARTIFACTS.

#include <assert.h>
#include <core/providers/tidl/tidl_provider_factory.h>
#include <core/session/onnxruntime_c_api.h>
#include <float.h>
#include <stdio.h>
#include <string.h>

static const OrtApi* ort;

static OrtErrorCode code_of(OrtStatus* status) {
  const OrtErrorCode code = status ? ort->GetErrorCode(status) : ORT_OK;
  if (status) printf("%s\n", ort->GetErrorMessage(status));
  ort->ReleaseStatus(status);
  return code;
}

// How many subgraphs the session has, or -1 if it is refused. Null options leave the provider out.
static int subgraphs(const char* model, c_api_tidl_options* options) {
  OrtSessionOptions* settings;
  OrtSession* session = NULL;
  OrtEnv* env;
  c_api_tidl_benchmark_data data;
  assert(!ort->CreateSessionOptions(&settings) && !ort->EnableProfiling(settings, model));
  if (options) {
    assert(!code_of(OrtSessionOptionsAppendExecutionProvider_Tidl(settings, options)));
    memset(options, 0xA5, sizeof *options);  // They were copied. This is also what the next malloc might hold.
  }
  assert(!ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "late", &env));
  if (!code_of(ort->CreateSession(env, model, settings, &session))) {
    assert(!OrtSessionDisableIOValidation_Tidl(session) && !code_of(OrtSessionGetTIBenchmarkData_Tidl(session, &data)));
  }
  const int count = session ? (int)data.num_subgraph_data : -1;
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(settings);
  ort->ReleaseEnv(env);
  return count;
}

static void check_limits(void) {
  c_api_tidl_options options;
  char text[TIDL_MAX_STRING_LENGTH + 1] = "";
  assert(!OrtSessionOptionsInitialize_Tidl(&options));
  for (int i = 0; i <= TIDL_MAX_OPTIONS; ++i) {
    sprintf(text, "key%d", i);
    assert(code_of(OrtSessionOptionsSet_Tidl(&options, text, "old")) == (i < TIDL_MAX_OPTIONS ? ORT_OK : ORT_FAIL));
  }
  assert(!OrtSessionOptionsSet_Tidl(&options, "key3", "new") && options.count == TIDL_MAX_OPTIONS);
  assert(!OrtSessionOptionsGet_Tidl(&options, "key3", text, 4) && strcmp(text, "new") == 0);
  assert(code_of(OrtSessionOptionsGet_Tidl(&options, "key3", text, 3)) == ORT_INVALID_ARGUMENT);
  assert(code_of(OrtSessionOptionsGet_Tidl(&options, "absent", text, sizeof text)) == ORT_INVALID_ARGUMENT);
  memset(text, 'x', TIDL_MAX_STRING_LENGTH);
  assert(code_of(OrtSessionOptionsSet_Tidl(&options, "key3", text)) == ORT_INVALID_ARGUMENT);
  assert(code_of(OrtSessionOptionsInitialize_Tidl(NULL)) == ORT_INVALID_ARGUMENT);
  assert(code_of(OrtSessionOptionsAppendExecutionProvider_Tidl(NULL, &options)) == ORT_INVALID_ARGUMENT);
}

int main(int argc, char** argv) {
  assert(argc == 3);
  const char *model = argv[1], *folder = argv[2];
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  c_api_tidl_options options;

  assert(!OrtSessionsOptionsSetDefault_Tidl(&options));
  assert(options.max_pre_empt_delay == FLT_MAX && options.core_number == 1);
  strcpy(options.artifacts_folder, folder);
  assert(subgraphs(model, &options) == 1);

  strcpy(options.artifacts_folder, folder);  // Nothing else is initialised.
  assert(subgraphs(model, &options) == 1);

  memset(&options, 0, sizeof options);
  assert(!OrtSessionOptionsSet_Tidl(&options, "artifacts_folder", folder));
  assert(subgraphs(model, &options) == 1);

  assert(!OrtSessionsOptionsSetDefault_Tidl(&options));
  strcpy(options.artifacts_folder, folder);
  assert(!OrtSessionOptionsSet_Tidl(&options, "tensor_bits", "7"));
  assert(subgraphs(model, &options) == -1);

  assert(subgraphs(model, NULL) == 0);
  check_limits();
  return 0;
}
