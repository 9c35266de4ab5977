// NEON has no instruction that adds neighbouring products, so a word of 16-bit weights lies as [2][kPanel].
#include "kernels/neon/by_lane.h"
#include "kernels/neon/conv.h"

namespace tidl::neon {
namespace {

struct ShortLanes {
  using Input = int16x8_t;

  [[gnu::always_inline]] static Input load_input(const std::byte* row) {
    return vld1q_s16(reinterpret_cast<const int16_t*>(row));
  }

  template <int kWord, class Tile>
  [[gnu::always_inline]] static void add_word(const Input* inputs, const int32_t* weights, Tile& tile) {
    add_lane<2 * kWord>(inputs, reinterpret_cast<const int16_t*>(weights), tile);
    add_lane<2 * kWord + 1>(inputs, reinterpret_cast<const int16_t*>(weights) + kPanel, tile);
  }

  template <int kLane, class Tile>
  [[gnu::always_inline]] static void add_lane(const Input* inputs, const int16_t* weights, Tile& tile) {
    TIDL_EACH(half, Tile::kVectors / 2) {
      const int16x8_t eight = vld1q_s16(weights + 8 * half);
      TIDL_EACH(r, Tile::kRows) {
        I32* sums = &tile.sums[r][2 * half];
        sums[0] = vmlal_laneq_s16(sums[0], vget_low_s16(eight), inputs[r], kLane);
        sums[1] = vmlal_high_laneq_s16(sums[1], eight, inputs[r], kLane);
      }
    }
  }
};

using Words = WordsByLane<ShortLanes>;

}  // namespace

void arrange_i16(int16_t* weights, int64_t count) {
  for (int16_t* word = weights; word != weights + count; word += 2 * kPanel) {
    const int16x8x2_t left = vld2q_s16(word), right = vld2q_s16(word + kPanel);
    TIDL_EACH(i, 2) {
      vst1q_s16(word + i * kPanel, left.val[i]);
      vst1q_s16(word + i * kPanel + 8, right.val[i]);
    }
  }
}

void product_i16(const Product& product, const Epilogue& epilogue) { multiply_any_width<Words>(product, epilogue); }

void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch) {
  multiply_to_sums<Words>(product, sums, pitch);
}

}  // namespace tidl::neon
