// Mutates the graph rather than its bytes. Most changes of bytes shift the arrays, and end in the parser.
#include <algorithm>
#include <cstring>
#include <iterator>
#include <random>

#include "ops/layer.h"
#include "runtime/format.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace tidl::test {
namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t below(size_t bound) { return random_() % bound; }

  void mutate(StoredGraph& stored) {
    GraphDef& graph = stored.graph;
    const size_t choice = below(16);
    if (choice == 0) return mutate_bytes(stored.metadata.data(), stored.metadata.size());
    if (choice == 1) return mutate_list(below(2) ? graph.inputs : graph.outputs);
    if (graph.tensors.empty() || graph.layers.empty()) return;
    if (choice == 2) return resize_everywhere(graph);
    if (choice < 9) return mutate_tensor(pick(graph.tensors));
    mutate_layer(pick(graph.layers));
  }

 private:
  template <class List>
  auto pick(List& list) -> decltype(*list.begin()) {
    return *std::next(list.begin(), below(list.size()));
  }

  int64_t changed(int64_t number) {
    if (below(2)) return static_cast<uint64_t>(number) + below(5) - 2;
    if (below(2)) return static_cast<int64_t>(below(40)) - 4;
    const uint64_t power = (uint64_t{1} << below(64)) - below(2);
    return below(4) ? power : 0 - power;
  }

  void mutate_bytes(void* data, size_t size) {
    if (size > 0) LLVMFuzzerMutate(static_cast<uint8_t*>(data), size, size);
  }

  template <class T>
  void mutate_list(std::vector<T>& list) {
    const size_t choice = list.empty() ? 0 : below(6);
    if (choice == 0) {
      list.insert(list.begin() + below(list.size() + 1), static_cast<T>(below(4)));
    } else if (choice == 1) {
      list.erase(list.begin() + below(list.size()));
    } else {
      T& number = pick(list);
      number = static_cast<T>(changed(number));
    }
  }

  // Gives the array a type and shape, and keeps what bytes it can.
  static void refit(Array& array, DType type, const Shape& shape) {
    require(element_count(shape) < 1 << 14, "too large");
    std::vector<std::byte> bytes(element_count(shape) * size_of(type));
    const size_t old_bytes = element_count(array.shape) * size_of(array.type);
    for (size_t index = 0; old_bytes > 0 && index < bytes.size(); ++index) {
      bytes[index] = array.data.get()[index % old_bytes];
    }
    array = Array::copy_of(type, shape, bytes.data());
  }

  void mutate_array(Array& array) {
    Shape shape = array.shape;
    const size_t choice = below(8);
    if (choice == 0) mutate_list(shape);
    refit(array, choice == 1 ? any_type() : array.type, shape);
    auto* const data = const_cast<std::byte*>(array.data.get());
    const int64_t count = element_count(shape);
    if (choice < 2 || count == 0) return;
    if (array.type != DType::i64) return mutate_bytes(data, count * size_of(array.type));
    int64_t& number = reinterpret_cast<int64_t*>(data)[below(count)];
    number = changed(number);
  }

  DType any_type() { return static_cast<DType>(below(static_cast<size_t>(DType::f32) + 1)); }

  void mutate_tensor(TensorDef& tensor) {
    Format& format = tensor.format;
    if (below(3) == 0) {
      format.type = any_type();
      const bool may_scale = format.type == DType::u8 || format.type == DType::i16;
      const size_t choices[] = {0, 1, tensor.shape.empty() ? 1 : static_cast<size_t>(tensor.shape.back()) % 256};
      format.scales.resize(may_scale ? choices[below(3)] : 0, 0.5f);
      format.zero_points.resize(format.scales.size(), below(256));
      if (below(2)) mutate_bytes(format.scales.data(), format.scales.size() * sizeof(float));
      if (tensor.constant) refit(*tensor.constant, format.type, tensor.constant->shape);
    } else if (tensor.constant) {
      mutate_array(*tensor.constant);
      format.type = tensor.constant->type;
      tensor.shape = tensor.constant->shape;
    } else {
      mutate_list(tensor.shape);
    }
  }

  // Changes one size wherever it occurs, so that shapes which must agree still do.
  void resize_everywhere(GraphDef& graph) {
    Shape& example = pick(graph.tensors).shape;
    if (example.empty()) return;
    const int64_t from = pick(example);
    const int64_t to = below(4) ? changed(from) : 0;
    const auto resize = [&](Array& array) {
      Shape shape = array.shape;
      std::ranges::replace(shape, from, to);
      refit(array, array.type, shape);
    };
    for (TensorDef& tensor : graph.tensors) {
      std::ranges::replace(tensor.shape, from, to);
      if (tensor.constant) resize(*tensor.constant);
      if (!tensor.format.per_channel() || std::ssize(tensor.format.scales) != from) continue;
      tensor.format.scales.resize(static_cast<size_t>(to) % 256, 1.0f);
      tensor.format.zero_points.resize(tensor.format.scales.size());
    }
    for (LayerDef& layer : graph.layers) {
      for (auto& [name, value] : layer.attributes.values) {
        if (Array* const array = std::get_if<Array>(&value); array && array->type != DType::i64) resize(*array);
      }
    }
  }

  void mutate_layer(LayerDef& layer) {
    auto& attributes = layer.attributes.values;
    const size_t choice = below(attributes.empty() ? 3 : 16);
    if (choice == 0) {
      layer.kind = pick(layer_kinds()).first;
    } else if (choice < 3) {
      mutate_list(choice == 1 ? layer.inputs : layer.outputs);
    } else if (choice == 3) {
      attributes.erase(std::string(pick(attributes).first));
    } else if (auto& value = pick(attributes).second; Array* const array = std::get_if<Array>(&value)) {
      mutate_array(*array);
    } else {
      std::string& text = std::get<std::string>(value);
      const size_t length = text.size();
      text.resize(length + 16);
      text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), length, text.size()));
    }
  }

  std::minstd_rand random_;
};

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  Mutator mutator(seed);
  try {
    const auto file = std::as_writable_bytes(std::span(data, size));
    seal(file);
    StoredGraph stored = parse(file);
    if (mutator.below(8) > 0) {
      do mutator.mutate(stored);
      while (mutator.below(3) == 0);
      const std::string bytes = serialize(stored.graph, stored.metadata);
      if (bytes.size() <= max_size) return std::ranges::copy(bytes, data).out - data;
    }
  } catch (const Error&) {  // Not a graph, or the change cannot be stored.
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // namespace tidl::test
