// The two inner loops of a detector's tail: finding the scores that pass, and the boxes that overlap. Part of row.cc.
#pragma once

#include "kernels/row.h"
#include "vec.h"

namespace tidl::TIDL_FAMILY::boxes {

static_assert(kBoxBlock % kLanes == 0);

[[gnu::always_inline]] inline bool any(I32 mask) {
  uint64_t words[(kLanes + 1) / 2] = {}, all = 0;
  __builtin_memcpy(words, &mask, sizeof mask);
  for (const uint64_t word : words) all |= word;
  return all != 0;
}

inline int64_t find_above(const float* values, int64_t count, float bound, int32_t* positions) {
  int64_t found = 0, i = 0;
  const auto take = [&](int64_t end) {
    for (; i < end; ++i) positions[found] = static_cast<int32_t>(i), found += values[i] > bound;
  };
  const F32 bounds = splat(bound);
  while (i + 4 * kLanes <= count) {
    F32 largest = bounds;
    for (int part = 0; part < 4; ++part) largest = max(load(values + i + part * kLanes), largest);
    any(largest > bounds) ? take(i + 4 * kLanes) : void(i += 4 * kLanes);
  }
  while (i + kLanes <= count) any(load(values + i) > bounds) ? take(i + kLanes) : void(i += kLanes);
  take(count);
  return found;
}

inline bool overlaps(const BoxBlock* blocks, int64_t count, const Box& box, float limit) {
  const F32 left = splat(box.left), top = splat(box.top), right = splat(box.right), bottom = splat(box.bottom);
  const F32 area = (right - left) * (bottom - top), zero = splat(0.0f), limits = splat(limit);
  for (; count > 0; count -= kBoxBlock, ++blocks) {
    I32 exceeds = {};
    for (int i = 0; i < kBoxBlock && i < count; i += kLanes) {
      const F32 width = min(load(blocks->right + i), right) - max(load(blocks->left + i), left);
      const F32 height = min(load(blocks->bottom + i), bottom) - max(load(blocks->top + i), top);
      const F32 shared = max(width, zero) * max(height, zero);
      exceeds |= shared / (load(blocks->area + i) + area - shared) > limits;
    }
    if (any(exceeds)) return true;
  }
  return false;
}

}  // namespace tidl::TIDL_FAMILY::boxes
