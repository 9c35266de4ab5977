// What greedy suppression needs: candidates in the order of their scores, and the boxes that have been kept so far.
#pragma once

#include <bit>
#include <cstdint>

#include "base/memory.h"
#include "kernels/row.h"

namespace tidl {

// Lowest for the best score, and among equal scores for the lowest index. The two zeros are equal, and NaN comes last.
inline uint64_t candidate_key(float score, uint32_t index) {
  const uint32_t bits = std::bit_cast<uint32_t>(score + 0.0f), sign = 1u << 31;
  return uint64_t{score != score ? UINT32_MAX : bits & sign ? bits : ~bits ^ sign} << 32 | index;
}
inline uint32_t index_in(uint64_t key) { return static_cast<uint32_t>(key); }
// For a score that is not negative.
inline float score_in(uint64_t key) { return std::bit_cast<float>(~static_cast<uint32_t>(key >> 32) ^ 1u << 31); }

// Sorts distinct keys only as far as they are asked for. At a low threshold, most are never reached.
class Ranking {
 public:
  // `expected` is a guess at how many will be asked for, and changes only the time.
  Ranking(uint64_t* keys, int64_t count, int64_t expected) : keys_(keys), count_(count), batch_(expected) {}

  // The keys before it are not read again.
  uint64_t at(int64_t rank) {
    while (rank >= sorted_) sort_more();
    return keys_[rank];
  }

 private:
  void sort_more();

  uint64_t* keys_;
  int64_t count_, batch_, sorted_ = 0;
};

struct KeptBoxes {
  BoxBlock* blocks;
  int64_t count = 0;

  static int64_t blocks_for(int64_t boxes) { return divide_up(boxes, kBoxBlock); }

  // Keeps the box, unless it overlaps an earlier one by more than the limit.
  bool admit(const RowKernels& kernels, const Box& box, float limit) {
    if (kernels.overlaps(blocks, count, box, limit)) return false;
    BoxBlock& block = blocks[count / kBoxBlock];
    const int64_t i = count++ % kBoxBlock;
    if (i == 0) block = {};
    block.left[i] = box.left, block.top[i] = box.top, block.right[i] = box.right, block.bottom[i] = box.bottom;
    block.area[i] = (box.right - box.left) * (box.bottom - box.top);
    return true;
  }
};

}  // namespace tidl
