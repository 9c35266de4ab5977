// The products of both VNNI families. One instruction multiplies a word and adds it to 32-bit sums, so the weights need
// no bound. Its wrapping form is used, whose result does not depend on the order of the words.
#pragma once

#include "kernels/tiled/product.h"

namespace tidl::TIDL_FAMILY {

template <I32 (*kDot)(I32, I32, I32)>
struct VnniWords {
  // Two pipes with a latency of four or five need ten sums in flight, and each row takes a general register.
  static constexpr int rows(int) { return 6; }

  template <class Cursor, class Tile>
  [[gnu::always_inline]] static void add(Cursor& cursor, int words, Tile& tile) {
    do {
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

inline void use_vnni_products(ConvKernels& table) {
  table.product_u8 = multiply<VnniWords<dot_bytes>>;
  table.product_i16 = multiply_any_width<VnniWords<dot_shorts>>;
}

}  // namespace tidl::TIDL_FAMILY
