// The convolution kernels that every family takes from portable code, and the table that joins them to its own.
#pragma once

#include "kernels/conv.h"

namespace tidl::TIDL_FAMILY {

void widen(const uint8_t* source, int64_t count, int16_t* target);
void product_f32(const Product& product, const float* biases, float* values);
void depthwise_f32(const Product& product, const float* biases, float* values);

template <int kOutputs>
void winograd_input(const uint8_t* const* pixels, int64_t channels, int16_t* target, int64_t stride);
template <int kOutputs>
void winograd_output(const int32_t* source, int64_t stride, int64_t columns, int32_t* target, int64_t pixel_pitch,
                     int64_t row_pitch);

constexpr ConvKernels with_portable_kernels(ConvKernels table) {
  table.widen = widen;
  table.winograd_2x2 = {winograd_input<2>, winograd_output<2>};
  table.winograd_4x4 = {winograd_input<4>, winograd_output<4>};
  table.product_f32 = product_f32;
  table.depthwise_f32 = depthwise_f32;
  return table;
}

// Calls visit(first column, column count) for each panel. A partial one goes first, because whole vectors of it spill
// into the next row of a dense block, where the other panels then overwrite them.
template <class Visit>
[[gnu::always_inline]] inline void for_each_panel(int64_t columns, const Visit& visit) {
  const int64_t whole = columns / kPanel * kPanel;
  for (int64_t column = whole < columns ? -kPanel : 0; column < whole; column += kPanel) {
    visit(column < 0 ? whole : column, column < 0 ? static_cast<int>(columns - whole) : kPanel);
  }
}

}  // namespace tidl::TIDL_FAMILY
