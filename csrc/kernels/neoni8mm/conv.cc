// One instruction multiplies two words of two rows by two columns, and takes unsigned input as it is.
#include "kernels/neon/byte_groups.h"
#include "kernels/tiled/product.h"

namespace tidl::neoni8mm {
namespace {

inline I32 zip_low(I32 a, I32 b) { return I32(vzip1q_s64(int64x2_t(a), int64x2_t(b))); }
inline I32 zip_high(I32 a, I32 b) { return I32(vzip2q_s64(int64x2_t(a), int64x2_t(b))); }
inline I32 dot(I32 sums, I32 codes, I32 weights) { return vusdotq_s32(sums, uint8x16_t(codes), int8x16_t(weights)); }

// Each two words of weights lie as [column][2]: the first half of the columns in one word's place, and then the rest.
struct MatrixWords {
  static constexpr int rows(int) { return 4; }

  // To squares of two rows by two columns, and back. Row r + i then holds the squares of the columns 2i and 2i + 1.
  template <class Tile>
  [[gnu::always_inline]] static void rearrange(Tile& tile) {
    TIDL_EACH(pair, Tile::kRows / 2) TIDL_EACH(v, Tile::kVectors) {
      const I32 upper = tile.sums[2 * pair][v], lower = tile.sums[2 * pair + 1][v];
      tile.sums[2 * pair][v] = zip_low(upper, lower);
      tile.sums[2 * pair + 1][v] = zip_high(upper, lower);
    }
  }

  template <class Cursor, class Tile>
  [[gnu::always_inline]] static void add(Cursor& cursor, int words, Tile& tile) {
    if constexpr (Tile::kRows == 1) {
      add_to_one_row(cursor, words, tile);
    } else {
      for (; words >= 4; words -= 4) add_squares<2>(cursor, tile);
      if (words) add_squares<1>(cursor, tile);
    }
  }

 private:
  template <int kTurns, class Cursor, class Tile>
  [[gnu::always_inline]] static void add_squares(Cursor& cursor, Tile& tile) {
    I32 inputs[Tile::kRows];
    TIDL_EACH(r, Tile::kRows) inputs[r] = I32(vld1q_u8(reinterpret_cast<const uint8_t*>(cursor.row(r))));
    TIDL_EACH(turn, kTurns) TIDL_EACH(i, 2 * Tile::kVectors) {
      const int8x16_t columns = int8x16_t(load(cursor.weight_word(0, 2 * turn) + i * kLanes));
      TIDL_EACH(pair, Tile::kRows / 2) {
        const I32 upper = inputs[2 * pair], lower = inputs[2 * pair + 1];
        const I32 codes = turn ? zip_high(upper, lower) : zip_low(upper, lower);
        I32& sums = tile.sums[2 * pair + i % 2][i / 2];
        sums = vusmmlaq_s32(sums, uint8x16_t(codes), columns);
      }
    }
    cursor.advance(2 * kTurns);
  }

  template <class Cursor, class Tile>
  [[gnu::always_inline]] static void add_to_one_row(Cursor& cursor, int words, Tile& tile) {
    I32 halves[2 * Tile::kVectors] = {};
    for (; words > 0; words -= 2, cursor.advance(2)) {
      const uint8x8_t codes = vld1_u8(reinterpret_cast<const uint8_t*>(cursor.row(0)));
      TIDL_EACH(i, 2 * Tile::kVectors) {
        halves[i] = dot(halves[i], I32(vcombine_u8(codes, codes)), load(cursor.weight_word(0) + i * kLanes));
      }
    }
    TIDL_EACH(v, Tile::kVectors) {
      tile.sums[0][v] = add_wrapping(tile.sums[0][v], vpaddq_s32(halves[2 * v], halves[2 * v + 1]));
    }
  }
};

void arrange_u8(int8_t* weights, int64_t count) {
  for (int8_t* words = weights; words != weights + count; words += 2 * kPanelWordBytes) {
    int32x4x2_t columns[kPanelVectors];
    TIDL_EACH(v, kPanelVectors) {
      columns[v] = {I32(vld1q_s8(words + 16 * v)), I32(vld1q_s8(words + kPanelWordBytes + 16 * v))};
    }
    TIDL_EACH(v, kPanelVectors) vst2q_s32(reinterpret_cast<int32_t*>(words + 32 * v), columns[v]);
  }
}

}  // namespace

void refine(ConvKernels& table) {
  table.arrange_u8 = arrange_u8;
  table.product_u8 = multiply<MatrixWords>;
  table.product_planes = multiply_any_width<MatrixWords, true>;
  table.depthwise_band = depthwise_band<ByteGroups<dot>>;
}

}  // namespace tidl::neoni8mm
