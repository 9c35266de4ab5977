// The stored form of a compiled subgraph: plain data that knows no CPU and no input size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"

namespace tidl {

// The numbers are stored in artifacts.
enum class DType : uint8_t { u8 = 0, i8 = 1, i16 = 2, i32 = 3, i64 = 4, f32 = 5 };

constexpr int64_t size_of(DType type) {
  constexpr int64_t kSizes[] = {1, 1, 2, 4, 8, 4};
  return kSizes[static_cast<int>(type)];
}

constexpr const char* name_of(DType type) {
  constexpr const char* kNames[] = {"uint8", "int8", "int16", "int32", "int64", "float32"};
  return kNames[static_cast<int>(type)];
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::f32;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::u8;
  return sizeof(T) == 1 ? DType::i8 : sizeof(T) == 2 ? DType::i16 : sizeof(T) == 4 ? DType::i32 : DType::i64;
}

using Shape = std::vector<int64_t>;

constexpr size_t kMaxRank = 8;
constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;

// Refuses negative sizes and anything past the limits above, so later products of a shape cannot overflow.
int64_t element_count(std::span<const int64_t> shape);
std::string describe(std::span<const int64_t> shape);
Shape broadcast_together(const Shape& a, const Shape& b);

// Dense constant data, followed by kSlack readable bytes. Copies share the data.
struct Array {
  DType type = DType::f32;
  Shape shape;
  std::shared_ptr<const std::byte> data;

  static Array copy_of(DType type, Shape shape, const void* source);

  template <class T>
  std::span<const T> as() const {
    require(type == dtype_of<T>(), "expected ", name_of(dtype_of<T>()), " data, not ", name_of(type));
    return {reinterpret_cast<const T*>(data.get()), static_cast<size_t>(element_count(shape))};
  }
};

// How a tensor's elements are stored. With scales (u8 and i16 only), real = (code - zero point) * scale, and there is
// one pair for the tensor or one for each channel. A channel is an index of the last axis.
// Without scales, elements stand for themselves.
struct Format {
  DType type = DType::f32;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;

  bool quantized() const { return !scales.empty(); }
  bool per_channel() const { return scales.size() > 1; }
  float scale(int64_t channel) const { return quantized() ? scales[per_channel() ? channel : 0] : 1.0f; }
  int32_t zero_point(int64_t channel) const { return quantized() ? zero_points[per_channel() ? channel : 0] : 0; }
  std::pair<int32_t, int32_t> codes() const {  // The lowest and the highest.
    return type == DType::u8 ? std::pair(0, UINT8_MAX) : std::pair(INT16_MIN, INT16_MAX);
  }
  bool operator==(const Format&) const = default;
};

struct TensorDef {
  std::string name;
  Format format;
  Shape shape;  // As far as the compiler knew it: -1 is a size that is settled at run time.
  std::optional<Array> constant;
};

// A layer's settings. The readers refuse what is missing or of another type, and name it.
struct Attributes {
  std::map<std::string, std::variant<Array, std::string>> values;

  bool has(const std::string& name) const { return values.contains(name); }
  const Array& array(const std::string& name) const;
  const std::string& text(const std::string& name) const;
  float real(const std::string& name) const;
  // Integers are checked against [low, high]; a `count` of -1 allows any number of them.
  int64_t integer(const std::string& name, int64_t low, int64_t high) const;
  std::vector<int64_t> integers(const std::string& name, int64_t count, int64_t low, int64_t high) const;
  // The position of the attribute's text among `choices`.
  int choice(const std::string& name, std::initializer_list<std::string_view> choices) const;
};

struct LayerDef {
  std::string kind;
  std::string name;
  std::vector<int32_t> inputs;  // Indices into GraphDef::tensors.
  std::vector<int32_t> outputs;
  Attributes attributes;
};

struct GraphDef {
  std::vector<TensorDef> tensors;
  std::vector<LayerDef> layers;  // In an order in which they can run.
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
};

}  // namespace tidl
