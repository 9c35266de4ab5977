// A program as one would write it for TI's build of ONNX Runtime, with nothing of tidl-ep in it. See docs/embedding.md.
// The model has one float32 input of a fixed shape. Its first output, also float32, is written out.

#include <onnxruntime/core/providers/cpu/cpu_provider_factory.h>
#include <onnxruntime/core/providers/tidl/tidl_provider_factory.h>
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

namespace {

Ort::Session open_session(const Ort::Env& env, const char* model, const char* artifacts) {
  c_api_tidl_options tidl;
  Ort::ThrowOnError(OrtSessionOptionsInitialize_Tidl(&tidl));
  Ort::ThrowOnError(OrtSessionOptionsSet_Tidl(&tidl, "artifacts_folder", artifacts));
  Ort::SessionOptions options;
  Ort::ThrowOnError(OrtSessionOptionsAppendExecutionProvider_Tidl(options, &tidl));
  Ort::ThrowOnError(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
  options.SetGraphOptimizationLevel(ORT_ENABLE_EXTENDED);
  return {env, model, options};
}

size_t bytes_of(const Ort::Value& tensor) {
  return tensor.GetTensorTypeAndShapeInfo().GetElementCount() * sizeof(float);
}

Ort::Value read_input(const Ort::Session& session, const std::string& path) {
  const std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  Ort::Value input = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::ifstream file(path, std::ios::binary);
  if (!file.read(input.GetTensorMutableData<char>(), bytes_of(input)) || file.peek() != EOF) {
    throw std::runtime_error("not exactly one float32 input: " + path);
  }
  return input;
}

void write_output(const Ort::Value& output, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  if (!file.write(output.GetTensorData<char>(), bytes_of(output)).flush())
    throw std::runtime_error("cannot write " + path);
}

void print_times(Ort::Session& session) {
  c_api_tidl_benchmark_data times;
  Ort::ThrowOnError(OrtSessionGetTIBenchmarkData_Tidl(session, &times));
  std::cout << "run: " << times.run_end - times.run_start << " ns\n";
  for (uint32_t i = 0; i < times.num_subgraph_data; ++i) {
    std::cout << "subgraph " << i << ": " << times.proc_end[i] - times.proc_start[i] << " ns\n";
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: ti_program MODEL ARTIFACTS INPUT.raw OUTPUT.raw");
  const Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "ti_program");
  Ort::Session session = open_session(env, argv[1], argv[2]);
  const Ort::Value input = read_input(session, argv[3]);
  const std::string input_name = session.GetInputNames().at(0), output_name = session.GetOutputNames().at(0);
  const char *inputs[] = {input_name.c_str()}, *outputs[] = {output_name.c_str()};
  write_output(session.Run(Ort::RunOptions(), inputs, &input, 1, outputs, 1).at(0), argv[4]);
  print_times(session);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
