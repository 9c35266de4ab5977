#include "kernels/avx2/conv.h"

#include "kernels/portable/conv.h"
#include "kernels/tiled/product.h"
#include "kernels/x86/depthwise_rows.h"
#include "kernels/x86/pairs.h"

namespace tidl::avx2 {
namespace {

struct ShortWords {
  static constexpr int rows(int vectors) { return vectors < 2 ? 6 : 12 / vectors; }

  template <int kWords, int kRows, int kVectors>
  [[gnu::always_inline]] static void add_block(Cursor<kRows, kVectors>& cursor, Tile<kRows, kVectors>& tile) {
    TIDL_EACH(w, kWords) {
      // A full tile leaves two registers for weights.
      constexpr int kHeld = kRows == 1 ? 0 : kVectors < 2 ? kVectors : 2;
      I32 held[kHeld + 1];
      TIDL_EACH(v, kHeld) held[v] = load(cursor.weight_word(v, w));
      TIDL_EACH(r, kRows) {
        const I32 input = cursor.input_word(r, w);
        TIDL_EACH(v, kVectors) {
          I32& sums = tile.sums[r][v];
          v < kHeld ? add_pairs(sums, input, held[v]) : add_pairs(sums, input, cursor.weight_word(v, w));
        }
      }
    }
    cursor.advance(kWords);
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add(Cursor<kRows, kVectors>& cursor, int words, Tile<kRows, kVectors>& tile) {
    while ((words -= 2) >= 0) {
      asm("" : "+r"(words));  // Keeps the compiler from preparing a trip count, which short segments cannot repay.
      cursor.fetch_ahead(64);
      add_block<2>(cursor, tile);
    }
    if (words == -1) add_block<1>(cursor, tile);
  }
};

}  // namespace

extern const ConvKernels kConv;
constinit const ConvKernels kConv = with_portable_kernels({
    .product_u8 = product_u8,
    .product_i16 = multiply_any_width<ShortWords>,
    .product_i16_sums = multiply_to_sums<ShortWords>,
    .drain = drain_sums,
    .pair_u8 = pair_panels<uint8_t>,
    .pair_i16 = pair_panels<int16_t>,
    .depthwise = depthwise_row,
    .depthwise_band = band_of_pairs,
});

}  // namespace tidl::avx2
