// Runs a compiled model through ONNX Runtime's C API, with no Python. See docs/embedding.md.
// The model has one float32 input of a fixed shape. Its first output, also float32, is written out.

#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMaxRank = 8 };

static const OrtApi* ort;

static void die(const char* what, const char* detail) {
  fprintf(stderr, "error: %s%s\n", what, detail);
  exit(EXIT_FAILURE);
}

static void check(OrtStatus* status) {
  if (status) die(ort->GetErrorMessage(status), "");
}

static const OrtEpDevice* find_provider(const OrtEnv* env) {
  const OrtEpDevice* const* devices;
  size_t count;
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), "TIDLExecutionProvider") == 0) return devices[i];
  }
  die("the library offers no ", "TIDLExecutionProvider");
  return NULL;
}

static OrtSession* open_session(OrtEnv* env, const char* model, const char* artifacts) {
  const OrtEpDevice* device = find_provider(env);
  const char* key = "artifacts_folder";
  OrtSessionOptions* options;
  OrtSession* session;
  check(ort->CreateSessionOptions(&options));
  check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &device, 1, &key, &artifacts, artifacts ? 1 : 0));
  check(ort->CreateSession(env, model, options, &session));
  ort->ReleaseSessionOptions(options);
  return session;
}

static size_t bytes_of(OrtValue* tensor, void** data) {
  size_t size;
  check(ort->GetTensorMutableData(tensor, data));
  check(ort->GetTensorSizeInBytes(tensor, &size));
  return size;
}

static OrtValue* read_input(const OrtSession* session, OrtAllocator* allocator, const char* path) {
  OrtTypeInfo* type;
  const OrtTensorTypeAndShapeInfo* info;
  int64_t shape[kMaxRank];
  size_t rank;
  check(ort->SessionGetInputTypeInfo(session, 0, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &info));
  if (!info) die("the input is not a tensor", "");
  check(ort->GetDimensionsCount(info, &rank));
  if (rank > kMaxRank) die("the input has too many axes", "");
  check(ort->GetDimensions(info, shape, rank));
  ort->ReleaseTypeInfo(type);

  OrtValue* input;
  void* data;
  check(ort->CreateTensorAsOrtValue(allocator, shape, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  const size_t size = bytes_of(input, &data);
  FILE* file = fopen(path, "rb");
  if (!file) die("cannot open ", path);
  if (fread(data, 1, size, file) != size || fgetc(file) != EOF) die("not exactly one float32 input: ", path);
  fclose(file);
  return input;
}

static void write_output(OrtValue* output, const char* path) {
  void* data;
  const size_t size = bytes_of(output, &data);
  FILE* file = fopen(path, "wb");
  if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0) die("cannot write ", path);
  printf("wrote %zu values to %s\n", size / sizeof(float), path);
}

int main(int argc, char** argv) {
  if (argc != 5 && argc != 6) die("usage: run_model ", "LIBRARY MODEL INPUT.raw OUTPUT.raw [ARTIFACTS]");
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  if (!ort) die("the headers are newer than ONNX Runtime ", OrtGetApiBase()->GetVersionString());

  OrtEnv* env;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "run_model", &env));
  check(ort->RegisterExecutionProviderLibrary(env, "tidl", argv[1]));
  OrtSession* session = open_session(env, argv[2], argv[5]);

  OrtAllocator* allocator;
  char *input_name, *output_name;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputName(session, 0, allocator, &input_name));
  check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
  OrtValue *input = read_input(session, allocator, argv[3]), *output = NULL;
  check(ort->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                 (const char* const*)&output_name, 1, &output));
  write_output(output, argv[4]);

  ort->ReleaseValue(output);
  ort->ReleaseValue(input);
  allocator->Free(allocator, output_name);
  allocator->Free(allocator, input_name);
  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  return EXIT_SUCCESS;
}
