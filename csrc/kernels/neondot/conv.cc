// With the dot-product extension, one instruction multiplies a word of four columns and adds it to 32-bit sums.
#include "kernels/neon/by_lane.h"
#include "kernels/neon/byte_groups.h"

namespace tidl::neondot {
namespace {

struct DotLanes {
  using Input = int8x16_t;

  [[gnu::always_inline]] static Input load_input(const std::byte* row) {
    return vld1q_s8(reinterpret_cast<const int8_t*>(row)) ^ INT8_MIN;
  }

  template <int kWord, class Tile>
  [[gnu::always_inline]] static void add_word(const Input* inputs, const int32_t* weights, Tile& tile) {
    TIDL_EACH(v, Tile::kVectors) {
      const int8x16_t columns = vld1q_s8(reinterpret_cast<const int8_t*>(weights) + 16 * v);
      TIDL_EACH(r, Tile::kRows) tile.sums[r][v] = vdotq_laneq_s32(tile.sums[r][v], columns, inputs[r], kWord);
    }
  }
};

inline I32 dot(I32 sums, I32 codes, I32 weights) { return vdotq_s32(sums, int8x16_t(codes), int8x16_t(weights)); }

}  // namespace

void refine(ConvKernels& table) {
  table.arrange_u8 = nullptr;
  table.product_u8 = multiply<WordsByLane<DotLanes>>;
  table.product_planes = multiply_any_width<WordsByLane<DotLanes>, true>;
  table.depthwise_band = depthwise_band<ByteGroups<dot>>;
}

}  // namespace tidl::neondot
