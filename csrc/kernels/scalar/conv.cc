// The integer convolution kernels in plain C++.
#include "kernels/portable/conv.h"

#include "kernels/tiled/product.h"

namespace tidl::scalar {
namespace {

// Each column's input lies `input_stride` elements after that of the one before.
template <class Input, class Weight, class Tile>
[[gnu::always_inline]] inline void add_word(const Input* input, int input_stride, const Weight* weights, Tile& tile) {
  constexpr int kCount = 4 / sizeof(Weight);
  for (int c = 0; c < Tile::kVectors; ++c) {
    int32_t sum = 0;
    for (int i = 0; i < kCount; ++i) sum += input[c * input_stride + i] * weights[c * kCount + i];
    tile.sums[0][c] = add_wrapping(tile.sums[0][c], sum);
  }
}

template <class Input, class Weight>
struct PlainWords {
  static constexpr int rows(int) { return 1; }

  template <class Cursor, class Tile>
  [[gnu::always_inline]] static void add(Cursor& cursor, int words, Tile& tile) {
    for (; words > 0; --words, cursor.advance(1)) {
      add_word(reinterpret_cast<const Input*>(cursor.row(0)), 0, reinterpret_cast<const Weight*>(cursor.weight_word(0)),
               tile);
    }
  }
};

template <class Input>
void pair(const PairRun& run) {
  int16_t* target = run.target;
  for (int64_t i = 0; i < run.pairs; ++i) {
    const auto* first = reinterpret_cast<const Input*>(run.first + i * run.first_stride);
    const auto* second = reinterpret_cast<const Input*>(run.second + i * run.second_stride);
    for (int64_t channel = 0; channel < run.panels * kPanel; ++channel) {
      *target++ = first[channel];
      *target++ = second[channel];
    }
  }
}

template <int kVectors>
[[gnu::noinline]] void depthwise_strip(const DepthwiseRow& row, const Epilogue& epilogue, int64_t column, int count) {
  StripConstants<kVectors> constants(epilogue, column);
  StripEpilogue output(constants, epilogue, 0, column, count, row.columns);
  const int64_t pair_pitch = (row.columns + kPanel - 1) / kPanel * kPanel * 2;
  const int64_t phases = row.two_phases ? 2 : 1;
  for (int64_t x = 0; x < row.pixels; ++x) {
    const int16_t* weights = row.weights + 2 * (column * row.row_count * row.pairs * phases + x % phases * kPanel);
    Tile tile = output.template start<1>();
    for (int64_t r = 0; r < row.row_count; ++r) {
      for (int64_t j = 0; j < row.pairs; ++j, weights += 2 * kPanel * phases) {
        const int64_t pair = row.two_phases ? x / 2 + j : x * row.pixel_stride + j * row.pair_stride;
        add_word(row.input_rows[r] + pair * pair_pitch + 2 * column, 2, weights, tile);
      }
    }
    epilogue.offset_highs ? output.take_wide(tile, 1, [](int, int) { return 0; }) : output.take(tile);
  }
}

void depthwise(const DepthwiseRow& row, const Epilogue& epilogue) {
  for_each_strip<kPanelVectors>(row.columns, [&]<int kVectors>(int64_t column, int count) {
    depthwise_strip<kVectors>(row, epilogue, column, count);
  });
}

}  // namespace

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_portable_kernels({
    .product_u8 = multiply<PlainWords<uint8_t, int8_t>>,
    .product_i16 = multiply_any_width<PlainWords<int16_t, int16_t>>,
    .product_i16_sums = multiply_to_sums<PlainWords<int16_t, int16_t>>,
    .drain = drain_sums,
    .pair_u8 = pair<uint8_t>,
    .pair_i16 = pair<int16_t>,
    .depthwise = depthwise,
});

}  // namespace tidl::scalar
