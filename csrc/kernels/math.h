// The kernels behind Codec and Function: conversions between codes and floats, and element-wise steps.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tidl {

// No family reads more floats than this in one turn of a loop.
constexpr int64_t kWrap = 64;
constexpr int64_t kNoPeriod = INT32_MAX;

// A sequence whose element i is data[i % period]. One period is stored, and goes on for kWrap more floats, so that
// vectors load from any position: values for each channel serve a dense block of any width at full speed.
// With kNoPeriod it is a plain array, and nothing past its end is read.
struct Cycle {
  const float* data;
  int64_t period;
};

struct Bounds {
  float low, high;
};
constexpr Bounds kUnbounded{-__builtin_inff(), __builtin_inff()};

struct Extremes {
  Bounds bounds;  // Of the values that are not NaN.
  bool has_nan;
};

// A block of a stored tensor and its format.
struct CodecBlock {
  int64_t rows;
  int64_t channels;
  int64_t pitch;  // In elements.
  // Both start at the block's first channel, and are stored like a Cycle. Stores take the scales' reciprocals.
  const float* scales;
  const float* zero_points;
  int64_t period;  // 1, or the tensor's channel count.
  Bounds bounds;   // For store_clamped.
};

struct CodecKernels {
  void (*load)(const std::byte* first, const CodecBlock& block, float* values);
  void (*store)(const float* values, const CodecBlock& block, std::byte* first);
  // The step `clamp` and then `store`, in one pass. For codes only.
  void (*store_clamped)(const float* values, const CodecBlock& block, std::byte* first);
};

constexpr int kMaxArity = 3;

struct StepKernel {
  const char* name;
  int arity;
  // `target` may be the data of an argument that has no period. Nothing past `count` is written.
  void (*run)(const Cycle* arguments, int64_t count, float* target);
};

struct MathKernels {
  CodecKernels u8;
  CodecKernels i16;
  CodecKernels f32;
  const StepKernel* steps;
  int step_count;
  // target[i] = source[i % period] for i below `count`. `target` may be `source`.
  void (*repeat)(const float* source, int64_t period, int64_t count, float* target);
  // target[i] = source[i / width] for `rows` rows. It may write kWrap floats too many.
  void (*fill_rows)(const float* source, int64_t rows, int64_t width, float* target);
  Extremes (*extremes)(const float* values, int64_t count);
};

}  // namespace tidl
