// Kernels of the layers that compute in floats: pooling, resizing, statistics along lines, and matrix products.
//
// Sizes and pitches count elements. A kernel marked "overruns" may read and write up to kSlack bytes past the end of
// its dense buffers, which therefore lie in scratch.
#pragma once

#include <cstdint>

namespace tidl {

// `count` lines of `length` values. They lie one after another, or else side by side: the columns of a dense matrix.
struct LineBlock {
  float* values;
  int64_t count;
  int64_t length;
  bool side_by_side;
};

enum class Fold { sum, sum_of_squares, max, min, product };

// A fold takes this many values at a time, so that the error of a long sum grows slowly.
constexpr int64_t kFoldSpan = 1024;
constexpr int kPartials = 8;

// The part of a pooling window that lies inside the input, along one axis.
struct Window {
  int32_t first;
  int32_t taps;
  int32_t weight;  // What an average counts for it.
};

// One output pixel for each window. Tap t of a window starts at first * source_pitch + t * tap_stride.
struct WindowRow {
  const Window* windows;
  int64_t count;
  int64_t channels;
  int64_t source_pitch;
  int64_t tap_stride;
  int64_t target_pitch;
};

// For each output pixel, `taps` input pixels and their weights.
struct TapTable {
  const int32_t* indices;
  const float* weights;
  int64_t taps;
  int64_t count;
};

// Pixels that are each blended from two of a source's: where those start in it, and their weights.
struct PixelTaps {
  int32_t first, second;
  float first_weight, second_weight;
};

// A row of pixels of at most four channels, from one source, or from one of 1 channel and one of 2.
struct PixelMix {
  const float* sources[2];
  const PixelTaps* taps[2];
  int64_t channels[2];  // 0 for a second source that is absent.
  int64_t count, output_channels;
  float columns[4][4];  // What each of the sources' channels adds to the results.
  float bias[4];
  float low, high;
};

// c = a * b, or c += a * b: each element is one chain of fma over its terms.
struct MatrixProduct {
  int64_t rows, columns, terms;
  const float* a;
  int64_t a_row_stride, a_term_stride;
  const float* b;  // Each row is read up to the end of a vector.
  int64_t b_pitch;
  float* c;
  int64_t c_pitch;
  bool accumulate;
};

// Attention takes this many queries at a time, side by side.
constexpr int64_t kQueryBlock = 32;

// A softmax over keys that arrive in blocks, for one block of queries.
struct RunningSoftmax {
  float maxima[kQueryBlock];
  float sums[kQueryBlock];
  float corrections[kQueryBlock];  // What the last block multiplied all earlier weights by.
};

struct Box {
  float left, top, right, bottom;
};

// Boxes side by side. The places that are not taken hold zeros.
constexpr int kBoxBlock = 16;
struct BoxBlock {
  float left[kBoxBlock], top[kBoxBlock], right[kBoxBlock], bottom[kBoxBlock], area[kBoxBlock];
};

struct RowKernels {
  // Within a span, value i goes to partial result i % 8. The 8 are combined in order, and then the spans. Overruns.
  void (*fold)(Fold fold, const LineBlock& lines, float* results);
  // value = (value - shift) * factor, with one of each for a line. Either may be null.
  void (*shift_and_scale)(const LineBlock& lines, const float* shifts, const float* factors);
  // The exponential of values that are at most 0, in place. Overruns.
  void (*decay)(float* values, int64_t count);
  void (*invert)(float* values, int64_t count);
  // Adds each column of at most 32768 rows of codes to its sum.
  void (*add_columns_u8)(const uint8_t* codes, int64_t pitch, int64_t rows, int64_t columns, int32_t* sums);
  void (*add_columns_i16)(const int16_t* codes, int64_t pitch, int64_t rows, int64_t columns, int32_t* sums);

  // target = target + values, or their maximum, in which NaN never wins.
  void (*accumulate)(bool largest, const float* values, int64_t count, float* target);
  void (*window_max_u8)(const uint8_t* source, const WindowRow& row, uint8_t* target);
  void (*window_max_i16)(const int16_t* source, const WindowRow& row, int16_t* target);
  void (*window_max)(const float* source, const WindowRow& row, float* target);  // Overruns.
  // Divides each sum by weight * the window's weight, unless that is 0. Overruns.
  void (*window_mean)(const float* source, const WindowRow& row, float weight, float* target);

  // Both multiply the first tap by its weight and add the others by fma. `interpolate` overruns.
  // `blend` writes NaN as Codec does, so its target may be a tensor.
  void (*interpolate)(const float* source, const TapTable& table, int64_t channels, float* target);
  void (*blend)(const float* const* sources, const float* weights, int64_t taps, int64_t offset, int64_t count,
                float* target);
  // Copies the pixel that each index names. Pitches and size are in bytes.
  void (*pick_pixels)(const uint8_t* source, int64_t source_pitch, const TapTable& table, int64_t size, uint8_t* target,
                      int64_t target_pitch);

  // target = first * first_weight + second * second_weight, where each operation rounds. Overruns.
  void (*blend_bytes)(const uint8_t* first, const uint8_t* second, float first_weight, float second_weight,
                      int64_t count, float* target);
  // Blends in the same way, adds each channel's column to the bias in order, and clamps. Overruns.
  void (*mix_pixels)(const PixelMix& mix, float* target);

  void (*multiply)(const MatrixProduct& product);
  // Turns rows of `lanes` scores, whole vectors, into weights relative to the new maxima.
  void (*weigh_scores)(float* scores, int64_t keys, int64_t lanes, RunningSoftmax& softmax);
  // The same for whole panels, into a 16-bit product's weights, relative to this block's own maxima. `shares` gets what
  // they count beside those of the other blocks.
  void (*weigh_scores_in_integers)(const float* scores, int64_t keys, int64_t lanes, RunningSoftmax& softmax,
                                   float* shares, int16_t* weights);

  // Lists the values that exceed the bound, and returns how many there are. `positions` has room for `count`.
  int64_t (*find_above)(const float* values, int64_t count, float bound, int32_t* positions);
  // Whether the box's intersection over union with any of `count` others exceeds the limit, which is at least 0.
  bool (*overlaps)(const BoxBlock* blocks, int64_t count, const Box& box, float limit);
};

}  // namespace tidl
