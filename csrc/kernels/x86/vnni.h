// The kernels of both VNNI families. One instruction multiplies a word and adds it to 32-bit sums, so the weights need
// no bound. Its wrapping form is used, whose result does not depend on the order of the words.
#pragma once

#include "kernels/tiled/product.h"
#include "kernels/x86/depthwise_rows.h"
#include "kernels/x86/pairs.h"

namespace tidl::TIDL_FAMILY {

template <I32 (*kDot)(I32, I32, I32)>
struct VnniWords {
  // Two pipes with a latency of four or five need ten sums in flight, and each row takes a general register.
  static constexpr int rows(int) { return 6; }

  template <class Cursor, class Tile>
  [[gnu::always_inline]] static void add(Cursor& cursor, int words, Tile& tile) {
    do {
      if (Tile::kVectors > 2 || kTileVectors == Tile::kVectors) cursor.fetch_ahead(cursor.pace);
      I32 weights[Tile::kVectors];
      TIDL_EACH(v, Tile::kVectors) weights[v] = load(cursor.weight_word(v));
      TIDL_EACH(r, Tile::kRows) {
        const I32 input = cursor.input_word(r);
        TIDL_EACH(v, Tile::kVectors) tile.sums[r][v] = kDot(tile.sums[r][v], input, weights[v]);
      }
      cursor.advance(1);
    } while (--words);
  }
};

struct ByteGroups {
  using Input = uint8_t;
  static constexpr int kGroup = 4;
  static constexpr int vectors(int taps) { return taps == 3 ? kPanelVectors : 1; }

  template <int kCount, int kVectors>
  [[gnu::always_inline]] static void gather(const Input* const* pixels, I32 (&lanes)[kVectors]) {
    gather_bytes<kCount>(pixels, lanes);
  }

  [[gnu::always_inline]] static void multiply(I32& sums, I32 earlier, I32 lanes, auto weights) {
    sums = dot_bytes(earlier, lanes, as_vector(weights));
  }
};

inline void band_of_either(const DepthwiseBand& band, const Epilogue& upper, const Epilogue& lower) {
  (band.group == ByteGroups::kGroup ? depthwise_band<ByteGroups> : band_of_pairs)(band, upper, lower);
}

template <template <I32 (*)(I32, I32, I32)> class Words = VnniWords>
constexpr ConvKernels with_vnni_kernels(ConvKernels table) {
  table.product_u8 = multiply<Words<dot_bytes>>;
  table.product_i16 = multiply_any_width<Words<dot_shorts>>;
  table.product_i16_sums = multiply_to_sums<VnniWords<dot_shorts>>;
  table.drain = drain_sums;
  table.pair_u8 = pair_panels<uint8_t>;
  table.pair_i16 = pair_panels<int16_t>;
  table.depthwise = depthwise_row;
  table.depthwise_band = band_of_either;
  return table;
}

}  // namespace tidl::TIDL_FAMILY
