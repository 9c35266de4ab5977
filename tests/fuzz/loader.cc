// Loads a network file whose checksum has been made valid, and runs it on inputs made from its metadata.
// It may refuse with an Error. Otherwise every kernel family must give the same bits, and allocate nothing once warm.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "../native/allocations.h"
#include "runtime/format.h"
#include "runtime/network.h"

namespace tidl::test {
namespace {

// Larger cases would only be slow.
constexpr size_t kMaxAllocation = size_t{1} << 21;
constexpr int64_t kMaxTensorElements = 1 << 15;
constexpr int64_t kMaxMultiplyAccumulates = 1 << 21;

void expect(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "FAULT: %s\n", fault);
  std::abort();
}

using Bytes = std::vector<std::byte>;

template <class T>
Bytes filled(int64_t count, std::string_view pattern) {
  constexpr float kOddities[] = {NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, -0.0f, 3e9f};
  std::vector<T> values(count);
  for (int64_t index = 0; index < count && !pattern.empty(); ++index) {
    const int code = static_cast<int8_t>(pattern[index % pattern.size()]);
    if constexpr (std::is_same_v<T, float>) {
      values[index] = code < -120 ? kOddities[code + 128] : code / 4.0f;
    } else {
      using Limits = std::numeric_limits<T>;
      values[index] = code == INT8_MIN ? Limits::min() : code == INT8_MAX ? Limits::max() : code;
    }
  }
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

Bytes input_data(DType type, const Shape& shape, std::string_view pattern) {
  constexpr std::array kByType{filled<uint8_t>, filled<int8_t>,  filled<int16_t>,
                               filled<int32_t>, filled<int64_t>, filled<float>};
  require(element_count(shape) <= kMaxTensorElements, "too large");
  return kByType[static_cast<int>(type)](element_count(shape), pattern);
}

struct Budget final : Observer {
  void stage_begins(const Plan& plan) override {
    for (const PlannedTensor& tensor : plan.tensors) {
      require(element_count(tensor.shape) <= kMaxTensorElements, "too large");
    }
    for (const PlannedLayer& layer : plan.layers) {
      require(layer.job.multiply_accumulates <= kMaxMultiplyAccumulates, "too slow");
    }
  }
  void layer_done(size_t, double, std::span<const TensorView>) override {}
};

std::vector<Bytes> run(const StoredGraph& stored, const Kernels& kernels, bool twice) {
  const Network network(stored.graph, kernels);
  const GraphDef& graph = network.graph();
  std::vector<Shape> shapes(graph.inputs.size());
  std::vector<Bytes> data;
  std::vector<Input> inputs;
  for (const int32_t index : graph.inputs) {
    Shape& shape = shapes[inputs.size()] = graph.tensors[index].shape;
    std::ranges::replace(shape, -1, 3);
    inputs.push_back(
        {shape, data.emplace_back(input_data(graph.tensors[index].format.type, shape, stored.metadata)).data()});
  }

  std::vector<Bytes> results(graph.outputs.size());
  std::vector<void*> buffers(results.size());
  const OutputBuffers outputs = [&](const std::vector<Shape>& sizes) -> std::span<void* const> {
    for (size_t index = 0; index < sizes.size(); ++index) {
      const int64_t count = element_count(sizes[index]);
      require(count <= kMaxTensorElements, "too large");
      results[index].resize(count * size_of(graph.tensors[graph.outputs[index]].format.type));
      buffers[index] = results[index].data();
    }
    return buffers;
  };
  Budget budget;
  network.run(*network.plan(inputs), inputs, outputs, nullptr, &budget);

  if (twice) {
    const std::vector<Bytes> first = results;
    const int64_t before = allocations.count;
    network.run(*network.plan(inputs), inputs, outputs);
    expect(allocations.count == before, "a steady run allocated memory");
    expect(results == first, "a second run gave other bits");
  }
  return results;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Buffer file = Buffer::copy_of(std::as_bytes(std::span(data, size)));
  seal({file.data(), file.size()});
  allocations.max_bytes = kMaxAllocation;
  try {
    const StoredGraph stored = parse(file);
    const std::vector<Bytes> expected = run(stored, available_kernels().front(), true);
    for (const Kernels& kernels : std::span(available_kernels()).subspan(1)) {
      expect(run(stored, kernels, false) == expected, "two kernel families gave different bits");
    }
  } catch (const Error&) {
  }
  allocations.max_bytes = SIZE_MAX;
  return 0;
}

}  // namespace tidl::test
