#include "ops/codec.h"

#include <cmath>
#include <cstdlib>

#include "ops/store_probe.h"

namespace tidl {
namespace {

// Keeps `code - zero point` exact in a float.
constexpr int64_t kMaxZeroPoint = 1 << 23;

const CodecKernels& kernels_for(DType type, const MathKernels& math) {
  require(type == DType::u8 || type == DType::i16 || type == DType::f32,
          "a real-valued tensor must be uint8, int16 or float32, not ", name_of(type));
  return type == DType::u8 ? math.u8 : type == DType::i16 ? math.i16 : math.f32;
}

CodecBlock locate(const Block& block, int64_t pitch, const AlignedVector<float>& scales,
                  const AlignedVector<float>& zero_points, Bounds bounds = {}) {
  const int64_t period = std::ssize(scales) - kWrap;
  const int64_t first = period == 1 ? 0 : block.channel;
  return {block.rows, block.channels, pitch, scales.data() + first, zero_points.data() + first, period, bounds};
}

}  // namespace

Codec::Codec(const Format& format, const Kernels& kernels)
    : format_(format), kernels_(&kernels_for(format.type, kernels.math)) {
  require(format.scales.size() == format.zero_points.size(), "a tensor needs as many zero points as scales");
  require(format.type != DType::f32 || !format.quantized(), "a float32 tensor cannot have scales");
  const int64_t period = format.per_channel() ? std::ssize(format.scales) : 1;
  for (auto* cycle : {&scales_, &reciprocals_, &zero_points_}) cycle->resize(period + kWrap);
  for (int64_t channel = 0; channel < period; ++channel) {
    const float scale = format.scale(channel);
    const int64_t zero_point = format.zero_point(channel);
    require(scale > 0 && std::isfinite(scale), "a tensor's scale is ", scale, "; it must be positive and finite");
    require(std::abs(zero_point) <= kMaxZeroPoint, "a tensor's zero point, ", zero_point, ", is out of range");
    scales_[channel] = scale;
    reciprocals_[channel] = 1 / scale;
    zero_points_[channel] = static_cast<float>(zero_point);
  }
  for (auto* cycle : {&scales_, &reciprocals_, &zero_points_}) {
    kernels.math.repeat(cycle->data(), period, period + kWrap, cycle->data());
  }
}

void Codec::load(const std::byte* tensor, int64_t pitch, const Block& block, float* values) const {
  kernels_->load(tensor + (block.row * pitch + block.channel) * size_of(format_.type),
                 locate(block, pitch, scales_, zero_points_), values);
}

void Codec::store(const float* values, const Block& block, std::byte* tensor, int64_t pitch) const {
  if (StoreProbe* probe = StoreProbe::active()) probe->add(values, kUnbounded, block, format_);
  kernels_->store(values, locate(block, pitch, reciprocals_, zero_points_),
                  tensor + (block.row * pitch + block.channel) * size_of(format_.type));
}

void Codec::store_clamped(const float* values, Bounds bounds, const Block& block, std::byte* tensor,
                          int64_t pitch) const {
  if (StoreProbe* probe = StoreProbe::active()) probe->add(values, bounds, block, format_);
  kernels_->store_clamped(values, locate(block, pitch, reciprocals_, zero_points_, bounds),
                          tensor + (block.row * pitch + block.channel) * size_of(format_.type));
}

}  // namespace tidl
