#include "kernels/portable/conv.h"

#include "kernels/tiled/tile.h"

namespace tidl::TIDL_FAMILY {
namespace {

template <bool kDepthwise, int kRows, int kVectors>
[[gnu::noinline]] void float_tile(const Product& product, int64_t row, int64_t column, const float* biases,
                                  float* values) {
  const float* weights = reinterpret_cast<const float*>(product.weights) + column * product.words;
  const int64_t panel_size = product.words * kPanel;
  F32 sums[kRows][kVectors];
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < kVectors; ++v) sums[r][v] = load(biases + column + v * kLanes);
  }
  for (int64_t s = 0; s < product.segment_count; ++s) {
    const std::byte* input = product.input + product.segments[s].offset;
    for (int32_t word = 0; word < product.segments[s].words; ++word, weights += kPanel) {
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const float* pixel = reinterpret_cast<const float*>(input + product.origins[row + r]);
        for (int v = 0; v < kVectors; ++v) {
          const F32 element = kDepthwise ? load(pixel + column + v * kLanes) : splat(pixel[word]);
          sums[r][v] =
              fma(element, load(weights + v / kPanelVectors * panel_size + v % kPanelVectors * kLanes), sums[r][v]);
        }
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    float* target = values + (row + r) * product.columns + column;
    for (int v = 0; v < kVectors; ++v) store(target + v * kLanes, sums[r][v]);
  }
}

template <bool kDepthwise>
void float_product(const Product& product, const float* biases, float* values) {
  constexpr int kRows = kLanes > 1 ? 6 : 1;
  constexpr int kWidest = kPanelVectors > 1 ? kPanelVectors : kTileVectors;
  for_each_strip<kWidest>(product.columns, [&]<int kVectors>(int64_t column, int) {
    int64_t row = 0;
    for (; row + kRows <= product.rows; row += kRows)
      float_tile<kDepthwise, kRows, kVectors>(product, row, column, biases, values);
    for (; row < product.rows; ++row) float_tile<kDepthwise, 1, kVectors>(product, row, column, biases, values);
  });
}

}  // namespace

void widen(const uint8_t* __restrict source, int64_t count, int16_t* __restrict target) {
  for (int64_t i = 0; i < count; ++i) target[i] = source[i];
}

void split_bytes(const int16_t* __restrict source, int64_t count, uint8_t* __restrict highs, uint8_t* __restrict lows) {
  for (int64_t i = 0; i < count; ++i) {
    highs[i] = static_cast<uint8_t>((source[i] >> 8) + 128);
    lows[i] = static_cast<uint8_t>(source[i]);
  }
}

void product_f32(const Product& product, const float* biases, float* values) {
  float_product<false>(product, biases, values);
}

void depthwise_f32(const Product& product, const float* biases, float* values) {
  float_product<true>(product, biases, values);
}

}  // namespace tidl::TIDL_FAMILY
