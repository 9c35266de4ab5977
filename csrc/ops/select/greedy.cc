#include "ops/select/greedy.h"

#include <algorithm>
#include <array>

namespace tidl {
namespace {

constexpr int64_t kSamples = 64;
constexpr int64_t kSmallestBatch = 64;

// Moves about `wanted` of the lowest keys to the front, and at least one. Returns how many.
int64_t split_off(uint64_t* keys, int64_t count, int64_t wanted) {
  std::array<uint64_t, kSamples> samples;
  for (int64_t i = 0; i < kSamples; ++i) samples[i] = keys[i * count / kSamples];
  const auto pivot = samples.begin() + wanted * kSamples / count;
  std::nth_element(samples.begin(), pivot, samples.end());
  const uint64_t bound = *pivot;
  return std::partition(keys, keys + count, [=](uint64_t key) { return key <= bound; }) - keys;
}

}  // namespace

// The batches double, so even the worst pivots cost only a logarithm of passes.
void Ranking::sort_more() {
  const int64_t left = count_ - sorted_, wanted = std::max(batch_, kSmallestBatch);
  uint64_t* first = keys_ + sorted_;
  const int64_t taken = 2 * wanted < left ? split_off(first, left, wanted) : left;
  std::sort(first, first + taken);
  sorted_ += taken;
  batch_ = 2 * wanted;
}

}  // namespace tidl
