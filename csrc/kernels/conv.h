// Convolution microkernels. Integer sums are exact, so a family may add in any order and still give the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tidl {

// Where the sums of a block of pixels (rows) and output channels (columns) go. Arrays start at the block's first
// column.
//   total = sum + offset, in wrapping 32 bits; with offset_highs, 65536 * high more, in as many bits as that takes
//   value = fma(float(total), scale, bias)
struct Epilogue {
  const int32_t* offsets;
  const int32_t* offset_highs;  // Null if every total fits 32 bits.
  const float* scales;
  const float* biases;

  // Either the values, dense. Up to a panel of floats after the block may be overwritten.
  float* values;

  // Or, if `values` is null, codes: max(round(min(fma(float(residual), residual scale, value), high)), low).
  uint8_t* codes;
  int64_t codes_pitch;
  const float* highs;
  const uint8_t* lows;
  bool clamps;              // False promises that highs are 255, lows are 0, and no value reaches 2^31.
  const uint8_t* residual;  // May be null.
  int64_t residual_pitch;
  const float* residual_scales;
};

// A run of consecutive input elements that each pixel multiplies. A word is four bytes of it.
struct Segment {
  int64_t offset;  // In bytes, from the pixel's origin.
  int32_t words;
  // A 16-bit kernel must now move the upper halves of its sums aside, or they might overflow. The kernel for byte
  // planes multiplies its sums by 256.
  bool carry;
};

// A matrix product whose rows are gathered from an image. Weights lie as [panel][word][column][4 bytes].
struct Product {
  const std::byte* input;
  const int64_t* origins;  // Of each row, in bytes from `input`.
  int64_t rows;
  const Segment* segments;
  int64_t segment_count;
  const std::byte* weights;
  int64_t words;  // Of all segments together.
  int64_t columns;
  // For 8-bit weights: products at the same two places of this many words, counted from the start of a segment, have a
  // sum that fits 16 bits. One of 1, 2, 4 and 8, or 0 for a family that needs no such bound.
  int depth;
};

// Depthwise layers multiply two taps at once, so input rows are first rewritten as pairs of 16-bit pixels:
// [pair][panel][channel][2].
struct PairRun {
  const std::byte* first;  // Pair i is made of the pixels at first + i * first_stride and second + i * second_stride.
  int64_t first_stride;
  const std::byte* second;
  int64_t second_stride;
  int64_t pairs;
  int64_t panels;
  int16_t* target;
};

// One row of output pixels. Pixel x reads, for each j below `pairs`, pair x * pixel_stride + j * pair_stride of every
// input row, with weights that lie as [panel][row][j][channel][2]. Rows must be readable as far as a multiple of four
// pixels reads.
//
// With `two_phases`, for stride and dilation 1, pairs do not overlap: pixel x reads pair x / 2 + j, and each j has one
// set of weights for even pixels and then one for odd pixels.
struct DepthwiseRow {
  const int16_t* const* input_rows;
  int64_t row_count;
  int64_t taps;  // In each row.
  int64_t pairs;
  int64_t pixel_stride;
  int64_t pair_stride;
  bool two_phases;
  const int16_t* weights;
  int64_t pixels;
  int64_t columns;
};

// The memory that will be needed next, for a kernel to fetch line by line as it goes. It need not exist.
struct Lookahead {
  uintptr_t input = 0;  // 0 for no fetching.
  uintptr_t output = 0;
  int64_t output_stride = 0;  // The bytes of one channel of two pixels.
};

// One lane multiplies `group` input rows at once. At stride 1 both output rows read the same groups, and the lower one
// skips their first row; at stride 2 each has groups of its own.
constexpr int band_groups(int taps, int stride, int group) { return (taps + (stride == 1) + group - 1) / group; }

// Two rows of output pixels of a square depthwise filter, with a stride of 1 or 2.
struct DepthwiseBand {
  const std::byte* const* input_rows;  // taps + stride of them, `width` pixels each.
  const std::byte* padding;            // The pixel on either side of those.
  bool bytes;                          // Or 16-bit codes.
  int taps;                            // 3 or 5.
  int group;                           // 2 with 16-bit weights, or 4 with 8-bit weights and input.
  int64_t pitch;                       // In bytes.
  int64_t width;
  int64_t left = 0;  // The first output pixel's first column.
  int64_t stride;
  int64_t dilation;        // Across, and only for stride 1.
  const int32_t* weights;  // [panel][tap across][output row][group][channel], a word each.
  int64_t pixels = 0;
  int64_t columns;
  Lookahead* lookahead;
};

// Winograd's F(m x m, 3 x 3) for m of 2 or 4, one tile of n x n = (m + 2) x (m + 2) places at a time.
struct WinogradKernels {
  // From the n * n pixels of a tile to as many runs of channels, one after another. Both sides are padded to whole
  // panels. Further tiles lie `advance` bytes on in the input, and `stride` elements on in the target.
  void (*input)(const uint8_t* const* pixels, int64_t channels, int64_t tiles, int64_t advance, int16_t* target,
                int64_t stride);
  // From n * n runs of wrapped sums, `stride` apart, to the exact sums of m x m pixels, in whole vectors.
  void (*output)(const int32_t* source, int64_t stride, int64_t columns, int32_t* target, int64_t pixel_pitch,
                 int64_t row_pitch);
};

struct ConvKernels {
  void (*product_u8)(const Product&, const Epilogue&) = nullptr;   // u8 input, int8 weights
  void (*product_i16)(const Product&, const Epilogue&) = nullptr;  // i16 input, int16 weights
  // Optional: as product_u8, for operands that have been cut into bytes, the most significant first.
  void (*product_planes)(const Product&, const Epilogue&) = nullptr;
  // Stores the wrapped sums of one segment as they are, `pitch` apart. It stores whole vectors.
  void (*product_i16_sums)(const Product&, int32_t* sums, int64_t pitch) = nullptr;
  void (*drain)(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Epilogue&) = nullptr;

  void (*pair_u8)(const PairRun&) = nullptr;
  void (*pair_i16)(const PairRun&) = nullptr;
  void (*depthwise)(const DepthwiseRow&, const Epilogue&) = nullptr;

  // For the filters that the descriptor names, and sums that fit 32 bits. With the upper row's epilogue given twice,
  // the lower row is dropped.
  void (*depthwise_band)(const DepthwiseBand&, const Epilogue& upper, const Epilogue& lower) = nullptr;

  // For a family with a layout of its own, to rewrite packed weights in place.
  void (*arrange_u8)(int8_t* weights, int64_t count) = nullptr;
  void (*arrange_i16)(int16_t* weights, int64_t count) = nullptr;

  // The rest is portable: see portable/conv.h.
  void (*widen)(const uint8_t* source, int64_t count, int16_t* target) = nullptr;
  // code + 32768 = 256 * high + low
  void (*split_bytes)(const int16_t* source, int64_t count, uint8_t* highs, uint8_t* lows) = nullptr;
  WinogradKernels winograd_2x2 = {};
  WinogradKernels winograd_4x4 = {};
  // Float weights, for calibration: value = bias, then one fma for each word in turn. The depthwise form has one word
  // in each segment, in which every column reads its own channel.
  void (*product_f32)(const Product&, const float* biases, float* values) = nullptr;
  void (*depthwise_f32)(const Product&, const float* biases, float* values) = nullptr;
};

}  // namespace tidl
