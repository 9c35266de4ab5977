// The convolution kernels of a family, its own and those it takes from portable code, and the table of them all.
#pragma once

#include "kernels/conv.h"

namespace tidl::TIDL_FAMILY {

// Each family defines these.
void product_u8(const Product& product, const Sink& sink);
void product_i16(const Product& product, const Sink& sink);
void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch);
void drain(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Sink& sink);
void pair_u8(const PairRun& run);
void pair_i16(const PairRun& run);
void depthwise(const DepthwiseRow& row, const Sink& sink);

void widen(const uint8_t* source, int64_t count, int16_t* target);
void product_f32(const Product& product, const float* biases, float* values);
void depthwise_f32(const Product& product, const float* biases, float* values);

template <int kOutputs>
void winograd_input(const uint8_t* const* pixels, int64_t channels, int16_t* target, int64_t stride);
template <int kOutputs>
void winograd_output(const int32_t* source, int64_t stride, int64_t columns, int32_t* target, int64_t pixel_pitch,
                     int64_t row_pitch);

// Completes a table that holds only what sets the family apart.
constexpr ConvKernels with_kernels(ConvKernels table) {
  table.product_u8 = product_u8;
  table.product_i16 = product_i16;
  table.product_i16_sums = product_i16_sums;
  table.drain = drain;
  table.pair_u8 = pair_u8;
  table.pair_i16 = pair_i16;
  table.depthwise = depthwise;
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
