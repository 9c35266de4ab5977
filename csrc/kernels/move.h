// Kernels that move bytes and never look at them. Strides are in bytes, and may be 0 or negative in a source.
// None of them touches memory outside its elements, and source and target must not overlap.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tidl {

// `rows` by `columns` elements of a target whose rows are contiguous, and the source that they come from.
struct Plane {
  const std::byte* source;
  int64_t source_stride;
  std::byte* target;
  int64_t target_stride;
  int64_t rows;
  int64_t columns;
};

constexpr int kWindowBytes = 16;

// What one window of a source row gives to one window of the target row. The shares of a target window are neighbours.
struct WindowShare {
  static constexpr uint8_t kNone = 0x80;

  uint8_t picks[kWindowBytes];  // For each target byte, a position in the source window, or kNone.
  int32_t source_offset;
  int32_t target_offset;
  bool last;  // Of its target window.
};

struct MoveKernels {
  // target[row][column] = source[row][column], for elements of one byte.
  void (*copy)(const Plane& plane);
  // target[row][column] = source[column][row], for elements of 1, 2, 4 or 8 bytes.
  void (*transpose)(const Plane& plane, int64_t element_bytes);
  // Rearranges the bytes of every row in the same way. The shares take the place of `columns`.
  void (*shuffle)(const Plane& plane, const WindowShare* shares, int64_t count);
};

}  // namespace tidl
