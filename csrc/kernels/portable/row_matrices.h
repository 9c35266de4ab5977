// The float matrix product and attention's softmax. Part of row.cc.
#pragma once

#include "descriptor.h"
#include "kernels/portable/quad.h"
#include "kernels/portable/row_exponential.h"
#include "kernels/row.h"
#include "vec.h"

namespace tidl::TIDL_FAMILY::matrices {

// The sums take three quarters of the registers, and a row of b and an element of a most of the rest.
constexpr int kTileRows = 6, kTileWidth = kRegisters / 8;

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void multiply_tile(const MatrixProduct& p, const float* a, const float* b, float* c,
                                                 int64_t c_pitch) {
  const int64_t row_stride = p.a_row_stride, term_stride = p.a_term_stride, b_pitch = p.b_pitch, terms = p.terms;
  const bool accumulate = p.accumulate;
  F32 sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[r][v] = accumulate ? load(c + r * c_pitch + v * kLanes) : splat(0.0f);
  }
  for (int64_t k = 0; k < terms; ++k, a += term_stride, b += b_pitch) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const F32 factor = splat(a[r * row_stride]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(factor, load(b + v * kLanes), sums[r][v]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) store(c + r * c_pitch + v * kLanes, sums[r][v]);
  }
}

// All rows of one panel of columns. Two tiles of 4 rows keep more sums in flight than one of 6 and one of 2.
template <int kVectors>
void multiply_panel(const MatrixProduct& product, int64_t column) {
  const MatrixProduct p = product;
  int64_t row = 0;
  const auto tile = [&]<int kRows>() __attribute__((always_inline)) {
    multiply_tile<kRows, kVectors>(p, p.a + row * p.a_row_stride, p.b + column, p.c + row * p.c_pitch + column,
                                   p.c_pitch);
    row += kRows;
  };
  while (p.rows - row >= kTileRows && p.rows - row != 8) tile.template operator()<kTileRows>();
  if (p.rows - row == 5) tile.template operator()<5>();
  while (p.rows - row >= 4) tile.template operator()<4>();
  while (row < p.rows) tile.template operator()<1>();
}

// Fewer columns than a vector holds go through a buffer.
inline void multiply_edge(const MatrixProduct& p, int64_t column) {
  const int64_t columns = p.columns - column;
  for (int64_t row = 0; row < p.rows; row += kTileRows) {
    float sums[kTileRows * kLanes] = {};
    float* c = p.c + row * p.c_pitch + column;
    MatrixProduct part = p;
    part.rows = p.rows - row < kTileRows ? p.rows - row : kTileRows;
    part.a += row * p.a_row_stride, part.b += column, part.c = sums, part.c_pitch = kLanes;
    for (int64_t r = 0; r < part.rows && p.accumulate; ++r) {
      for (int64_t i = 0; i < columns; ++i) sums[r * kLanes + i] = c[r * p.c_pitch + i];
    }
    multiply_panel<1>(part, 0);
    for (int64_t r = 0; r < part.rows; ++r) {
      for (int64_t i = 0; i < columns; ++i) c[r * p.c_pitch + i] = sums[r * kLanes + i];
    }
  }
}

inline void multiply(const MatrixProduct& p) {
  int64_t column = 0;
  // One row has too few sums for a narrow tile to hide the latency of fma.
  for (; p.rows == 1 && column + 8 * kLanes <= p.columns; column += 8 * kLanes) {
    multiply_tile<1, 8>(p, p.a, p.b + column, p.c + column, 0);
  }
  if constexpr (kTileWidth > 2) {
    for (; column + kTileWidth * kLanes <= p.columns; column += kTileWidth * kLanes)
      multiply_panel<kTileWidth>(p, column);
  }
  for (; column + 2 * kLanes <= p.columns; column += 2 * kLanes) multiply_panel<2>(p, column);
  for (; column + kLanes <= p.columns; column += kLanes) multiply_panel<1>(p, column);
  if (column < p.columns) multiply_edge(p, column);
}

// NaN never wins.
[[gnu::always_inline]] inline F32 largest_score(const float* column, int64_t keys, int64_t pitch, F32 least) {
  F32 maxima[4] = {least, least, least, least};
  int64_t key = 0;
  for (; key + 4 <= keys; key += 4) {
    for (int i = 0; i < 4; ++i) maxima[i] = max(load(column + (key + i) * pitch), maxima[i]);
  }
  for (; key < keys; ++key) maxima[0] = max(load(column + key * pitch), maxima[0]);
  return max(max(maxima[0], maxima[1]), max(maxima[2], maxima[3]));
}

inline void weigh_scores(float* scores, int64_t keys, int64_t lanes, RunningSoftmax& softmax) {
  for (int64_t lane = 0; lane < lanes; lane += kLanes) {
    float* column = scores + lane;
    const F32 before = load(softmax.maxima + lane), maximum = largest_score(column, keys, lanes, before);
    F32 sum = splat(0.0f);
#pragma GCC unroll 2
    for (int64_t key = 0; key < keys; ++key) {
      const F32 weight = exp_of_nonpositive(load(column + key * lanes) - maximum);
      store(column + key * lanes, weight);
      sum += weight;
    }
    const F32 correction = exp_of_nonpositive(before - maximum);
    store(softmax.maxima + lane, maximum);
    store(softmax.corrections + lane, correction);
    store(softmax.sums + lane, fma(load(softmax.sums + lane), correction, sum));
  }
}

// About 32760 e^x, rounded, in the low 16 bits. NaN gives 0.
template <class V>
[[gnu::always_inline]] inline V weight_bits(const V& x) {
  constexpr float kLog2E = 1.442695f, kRounder = 12582912.0f;
  const V bounded = max(x, V(splat(-12.0f)));
  const V rounded = fma(bounded, splat(kLog2E), splat(kRounder + 127));
  const V f = fma(bounded, splat(kLog2E), splat(kRounder + 127) - rounded);
  const V power = fma(fma(fma(splat(1802.1f), f, splat(7934.8f)), f, splat(22712.0f)), f, splat(32760.0f));
  return fma(power, power_of_two(rounded), splat(kRounder));
}

inline void weigh_scores_in_integers(const float* scores, int64_t keys, int64_t lanes, RunningSoftmax& softmax,
                                     float* shares, int16_t* weights) {
  constexpr int kPanel = kFamily.packing.panel;
  static_assert(kQueryBlock % kPanel == 0);
  for (int64_t lane = 0; lane < lanes; lane += kLanes) {
    const float* column = scores + lane;
    const F32 own = largest_score(column, keys, lanes, splat(-__FLT_MAX__));
    int32_t* word = reinterpret_cast<int32_t*>(weights) + lane / kPanel * kPanel * ((keys + 1) / 2) + lane % kPanel;
    U32 total = {};  // Only its low 22 bits count: the rounder has none of them.
    const auto add_pair = [&](F32 first, F32 second) {
      store(word, I32((U32(bits_of(first)) & 0xffff) | U32(bits_of(second)) << 16));
      total += U32(bits_of(first)) + U32(bits_of(second)), word += kPanel;
    };
    int64_t key = 0;
    for (; key + 4 <= keys; key += 4, column += 4 * lanes) {
      const Quad four{load(column), load(column + lanes), load(column + 2 * lanes), load(column + 3 * lanes)};
      const Quad bits = weight_bits(four - own);
      add_pair(bits.parts[0], bits.parts[1]), add_pair(bits.parts[2], bits.parts[3]);
    }
    for (; key < keys; key += 2, column += 2 * lanes) {
      add_pair(weight_bits(load(column) - own), key + 1 < keys ? weight_bits(load(column + lanes) - own) : F32{});
    }
    const F32 before = load(softmax.maxima + lane), maximum = max(own, before);
    const F32 share = exp_of_nonpositive(own - maximum), correction = exp_of_nonpositive(before - maximum);
    store(shares + lane, share);
    store(softmax.maxima + lane, maximum);
    store(softmax.corrections + lane, correction);
    store(softmax.sums + lane, fma(load(softmax.sums + lane), correction, to_float(I32(total & 0x3fffff)) * share));
  }
}

}  // namespace tidl::TIDL_FAMILY::matrices
