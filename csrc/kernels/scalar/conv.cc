// The integer convolution kernels in plain C++: what every other family must equal.
#include "kernels/portable/conv.h"
#include "vec.h"

namespace tidl::scalar {
namespace {

using Sums = int64_t[kPanel];

float total_of(int64_t sum, const Sink& sink, int64_t column) {
  sum += sink.offsets[column];
  if (!sink.offset_highs) return to_float(static_cast<int32_t>(sum));
  const auto high = static_cast<int32_t>((sum >> 16) + sink.offset_highs[column]);
  return fma(to_float(high), 65536.0f, to_float(static_cast<int32_t>(sum & 0xffff)));
}

void emit(int64_t sum, const Sink& sink, int64_t row, int64_t column, int64_t columns) {
  float value = fma(total_of(sum, sink, column), sink.scales[column], sink.biases[column]);
  if (sink.values) {
    sink.values[row * columns + column] = value;
    return;
  }
  if (sink.residual) {
    value = fma(to_float(sink.residual[row * sink.residual_pitch + column]), sink.residual_scales[column], value);
  }
  store(sink.codes + row * sink.codes_pitch + column, to_int(max(min(value, sink.highs[column]), sink.lows[column])));
}

template <class Input, class Weight>
void add_step(const Input* input, int input_stride, const Weight* weights, Sums& sums) {
  constexpr int kCount = 4 / sizeof(Weight);
  for (int c = 0; c < kPanel; ++c) {
    int32_t sum = 0;
    for (int i = 0; i < kCount; ++i) sum += input[c * input_stride + i] * weights[c * kCount + i];
    sums[c] += sum;
  }
}

// Calls take(sum, row, column) for every output.
template <class Input, class Weight, class Take>
void multiply(const Product& product, const Take& take) {
  for_each_panel(product.columns, [&](int64_t column, int count) {
    for (int64_t row = 0; row < product.rows; ++row) {
      const std::byte* weights = product.weights + 4 * column * product.steps;
      Sums sums = {};
      for (int64_t s = 0; s < product.segment_count; ++s) {
        const std::byte* input = product.input + product.origins[row] + product.segments[s].offset;
        for (int32_t step = 0; step < product.segments[s].steps; ++step, input += 4, weights += 4 * kPanel) {
          add_step(reinterpret_cast<const Input*>(input), 0, reinterpret_cast<const Weight*>(weights), sums);
        }
      }
      for (int c = 0; c < count; ++c) take(sums[c], row, column + c);
    }
  });
}

template <class Input, class Weight>
void product_to_sink(const Product& product, const Sink& sink) {
  multiply<Input, Weight>(
      product, [&](int64_t sum, int64_t row, int64_t column) { emit(sum, sink, row, column, product.columns); });
}

template <class Input>
void pair(const PairRun& run) {
  int16_t* target = run.target;
  for (int64_t i = 0; i < run.pairs; ++i) {
    const auto* first = reinterpret_cast<const Input*>(run.first + i * run.first_step);
    const auto* second = reinterpret_cast<const Input*>(run.second + i * run.second_step);
    for (int64_t channel = 0; channel < run.panels * kPanel; ++channel) {
      *target++ = first[channel];
      *target++ = second[channel];
    }
  }
}

}  // namespace

void product_u8(const Product& product, const Sink& sink) { product_to_sink<uint8_t, int8_t>(product, sink); }
void product_i16(const Product& product, const Sink& sink) { product_to_sink<int16_t, int16_t>(product, sink); }

void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch) {
  multiply<int16_t, int16_t>(product, [&](int64_t sum, int64_t row, int64_t column) {
    sums[row * pitch + column] = static_cast<int32_t>(sum);
  });
}

void drain(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Sink& sink) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) emit(sums[row * pitch + column], sink, row, column, columns);
  }
}

void pair_u8(const PairRun& run) { pair<uint8_t>(run); }
void pair_i16(const PairRun& run) { pair<int16_t>(run); }

void depthwise(const DepthwiseRow& row, const Sink& sink) {
  const int64_t pair_pitch = (row.columns + kPanel - 1) / kPanel * kPanel * 2;
  const int64_t phases = row.two_phases ? 2 : 1;
  for_each_panel(row.columns, [&](int64_t column, int count) {
    for (int64_t x = 0; x < row.pixels; ++x) {
      const int16_t* weights = row.weights + 2 * (column * row.row_count * row.pairs * phases + x % phases * kPanel);
      Sums sums = {};
      for (int64_t r = 0; r < row.row_count; ++r) {
        for (int64_t j = 0; j < row.pairs; ++j, weights += 2 * kPanel * phases) {
          const int64_t pair = row.two_phases ? x / 2 + j : x * row.step + j * row.pair_step;
          add_step(row.input_rows[r] + pair * pair_pitch + 2 * column, 2, weights, sums);
        }
      }
      for (int c = 0; c < count; ++c) emit(sums[c], sink, x, column + c, row.columns);
    }
  });
}

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_kernels({.needs_depth = false});

}  // namespace tidl::scalar
