// The convolution kernels that are written once for all families.
#pragma once

#include "kernels/conv.h"

namespace tidl::TIDL_FAMILY {

void widen(const uint8_t* source, int64_t count, int16_t* target);
void split_bytes(const int16_t* source, int64_t count, uint8_t* highs, uint8_t* lows);
void product_f32(const Product& product, const float* biases, float* values);
void depthwise_f32(const Product& product, const float* biases, float* values);

template <int kOutputs>
void winograd_input(const uint8_t* const* pixels, int64_t channels, int64_t tiles, int64_t advance, int16_t* target,
                    int64_t stride);
template <int kOutputs>
void winograd_output(const int32_t* source, int64_t stride, int64_t columns, int32_t* target, int64_t pixel_pitch,
                     int64_t row_pitch);

constexpr ConvKernels with_portable_kernels(ConvKernels table) {
  table.widen = widen;
  table.split_bytes = split_bytes;
  table.winograd_2x2 = {winograd_input<2>, winograd_output<2>};
  table.winograd_4x4 = {winograd_input<4>, winograd_output<4>};
  table.product_f32 = product_f32;
  table.depthwise_f32 = depthwise_f32;
  return table;
}

}  // namespace tidl::TIDL_FAMILY
