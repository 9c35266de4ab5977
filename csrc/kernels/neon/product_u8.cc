// Armv8.0 multiplies eight bytes at once into 16-bit sums, twice as many as it does into 32-bit ones. Any two products
// of a signed input and a weight other than -128 fit such a sum, and the weights' bound makes room for four.
//
// A column has two 16-bit lanes, one for each of the bound's sets. So the bytes 0 1 2 3 of a word go as the pair (0, 2)
// in the lower half of a register and as (1, 3) in the upper half.
#include "kernels/neon/conv.h"
#include "kernels/tiled/product.h"

namespace tidl::neon {
namespace {

constexpr int kMaxRows = 3;  // A fourth row would spill.

// One instruction for each row and each of two vectors of columns. Six independent chains cover its latency on an
// in-order core. `CHAIN(row, vector)` gives its text.
#define TIDL_SIX(CHAIN) CHAIN(0, 0) CHAIN(1, 0) CHAIN(2, 0) CHAIN(0, 1) CHAIN(1, 1) CHAIN(2, 1)
#define TIDL_ROW(r, text) ".if " #r " < %c[rows]\n" text "\n.endif\n"
#define TIDL_MULTIPLY(name, r, v, word, bytes) \
  TIDL_ROW(r, name " %[t" #r #v "].8h, %[x" word #r "]." bytes ", %[w" word #v "]." bytes)
#define TIDL_FIRST_LOW(r, v) TIDL_MULTIPLY("smull", r, v, "0", "8b")
#define TIDL_FIRST_HIGH(r, v) TIDL_MULTIPLY("smlal2", r, v, "0", "16b")
#define TIDL_SECOND_LOW(r, v) TIDL_MULTIPLY("smlal", r, v, "1", "8b")
#define TIDL_SECOND_HIGH(r, v) TIDL_MULTIPLY("smlal2", r, v, "1", "16b")
#define TIDL_WIDEN(r, v) TIDL_ROW(r, "sadalp %[s" #r #v "].4s, %[t" #r #v "].8h")

// Sums one or two words in 16 bits, and adds them to the vectors `v` and `v + 1` of the tile. From intrinsics, GCC
// copies a third of the sums from register to register, which costs an in-order core as much as multiplying them.
template <int kWords, class Tile>
[[gnu::always_inline]] inline void add_products(const int8x16_t (*inputs)[Tile::kRows], const int8x16_t (*weights)[2],
                                                int v, Tile& tile) {
  constexpr int kRows = Tile::kRows, kLast = kWords - 1;
  I32 sums[kMaxRows][2] = {};
  int16x8_t t00, t10, t20, t01, t11, t21;
  TIDL_EACH(r, kRows) TIDL_EACH(i, 2) sums[r][i] = tile.sums[r][v + i];
  // clang-format off
  asm(TIDL_SIX(TIDL_FIRST_LOW) TIDL_SIX(TIDL_FIRST_HIGH)
      ".if %c[words] > 1\n" TIDL_SIX(TIDL_SECOND_LOW) TIDL_SIX(TIDL_SECOND_HIGH) ".endif\n"
      TIDL_SIX(TIDL_WIDEN)
      : [s00] "+w"(sums[0][0]), [s10] "+w"(sums[1][0]), [s20] "+w"(sums[2][0]),
        [s01] "+w"(sums[0][1]), [s11] "+w"(sums[1][1]), [s21] "+w"(sums[2][1]),
        [t00] "=&w"(t00), [t10] "=&w"(t10), [t20] "=&w"(t20), [t01] "=&w"(t01), [t11] "=&w"(t11), [t21] "=&w"(t21)
      : [x00] "w"(inputs[0][0]), [x01] "w"(inputs[0][1 % kRows]), [x02] "w"(inputs[0][2 % kRows]),
        [x10] "w"(inputs[kLast][0]), [x11] "w"(inputs[kLast][1 % kRows]), [x12] "w"(inputs[kLast][2 % kRows]),
        [w00] "w"(weights[0][0]), [w01] "w"(weights[0][1]), [w10] "w"(weights[kLast][0]), [w11] "w"(weights[kLast][1]),
        [rows] "n"(kRows), [words] "n"(kWords));
  // clang-format on
  TIDL_EACH(r, kRows) TIDL_EACH(i, 2) tile.sums[r][v + i] = sums[r][i];
}

template <bool kBounded>
struct ShortSums {
  static constexpr int rows(int) { return kMaxRows; }

  template <class Cursor, class Tile>
  [[gnu::always_inline]] static void add(Cursor& cursor, int words, Tile& tile) {
    for (; words >= 2; words -= 2) add_words<2>(cursor, tile);
    if (words) add_words<1>(cursor, tile);
  }

 private:
  template <int kWords, class Cursor, class Tile>
  [[gnu::always_inline]] static void add_words(Cursor& cursor, Tile& tile) {
    constexpr uint8x16_t kPicks[] = {{0, 2, 0, 2, 0, 2, 0, 2, 1, 3, 1, 3, 1, 3, 1, 3},
                                     {4, 6, 4, 6, 4, 6, 4, 6, 5, 7, 5, 7, 5, 7, 5, 7}};
    int8x16_t inputs[kWords][Tile::kRows];
    TIDL_EACH(r, Tile::kRows) {
      const int8x8_t codes = vld1_s8(reinterpret_cast<const int8_t*>(cursor.row(r)));
      const int8x16_t centred = vcombine_s8(codes, int8x8_t{}) ^ INT8_MIN;
      TIDL_EACH(s, kWords) inputs[s][r] = vqtbl1q_s8(centred, kPicks[s]);
    }
    TIDL_EACH(half, Tile::kVectors / 2) {
      int8x16_t weights[kWords][2];
      TIDL_EACH(s, kWords) TIDL_EACH(i, 2) weights[s][i] = int8x16_t(load(cursor.weight_word(2 * half + i, s)));
      if constexpr (kBounded) {
        add_products<kWords>(inputs, weights, 2 * half, tile);
      } else {
        TIDL_EACH(s, kWords) add_products<1>(inputs + s, weights + s, 2 * half, tile);
      }
    }
    cursor.advance(kWords);
  }
};

}  // namespace

void arrange_u8(int8_t* weights, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) {
    const int8x8x2_t even_and_odd = vld2_s8(weights + i);
    vst1q_s8(weights + i, vcombine_s8(even_and_odd.val[0], even_and_odd.val[1]));
  }
}

void product_u8(const Product& product, const Epilogue& epilogue) {
  product.depth >= 2 ? multiply<ShortSums<true>>(product, epilogue) : multiply<ShortSums<false>>(product, epilogue);
}

}  // namespace tidl::neon
