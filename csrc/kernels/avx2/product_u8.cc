// vpmaddubsw does 32 multiplications at once, but widening its 16-bit results takes a second turn on the same two
// pipes. The weights' bound lets `depth` results be added first, for a peak of 64 * depth / (depth + 1) per cycle.
#include "kernels/avx2/conv.h"
#include "kernels/tiled/product.h"

namespace tidl::avx2 {
namespace {

// In assembly for the reasons given at add_pairs.
[[gnu::always_inline]] inline void set_products(I32& shorts, I32 input, I32 weights) {
  asm volatile("vpmaddubsw %2, %1, %0" : "=x"(shorts) : "x"(input), "x"(weights));
}
[[gnu::always_inline]] inline void add_products(I32& shorts, I32 input, I32 weights) {
  I32 products;
  asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(shorts), "=x"(products) : "x"(input), "x"(weights));
}
[[gnu::always_inline]] inline void set_products(I32& shorts, I32 input, const int32_t* weights) {
  asm volatile("vpmaddubsw %2, %1, %0" : "=x"(shorts) : "x"(input), "m"(in_memory(weights)));
}
[[gnu::always_inline]] inline void add_products(I32& shorts, I32 input, const int32_t* weights) {
  I32 products;
  asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
               : "+x"(shorts), "=x"(products)
               : "x"(input), "m"(in_memory(weights)));
}
[[gnu::always_inline]] inline void add_widened(I32& sums, I32 shorts) {
  asm volatile("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0" : "+x"(sums), "+x"(shorts) : "x"(_mm256_set1_epi16(1)));
}

// Adds kWords words to a tile, a row at a time through 16-bit sums. Weights take the registers that those leave, and
// the rest are read by the multiplications themselves.
template <int kWords, int kRows, int kVectors>
[[gnu::always_inline]] inline void add_block(Cursor<kRows, kVectors>& cursor, Tile<kRows, kVectors>& tile) {
  constexpr int kSpare = 13 - (kRows + 1) * kVectors;
  constexpr int kHeld = kRows == 1 || kVectors == 4 ? 0 : kSpare < kWords * kVectors ? kSpare : kWords * kVectors;
  I32 held[kHeld + 1];
  TIDL_EACH(i, kHeld) held[i] = load(cursor.weight_word(i % kVectors, i / kVectors));
  TIDL_EACH(r, kRows) {
    I32 shorts[kVectors];
    TIDL_EACH(s, kWords) {
      const I32 input = cursor.input_word(r, s);
      TIDL_EACH(v, kVectors) {
        if (const int i = s * kVectors + v; i < kHeld) {
          s == 0 ? set_products(shorts[v], input, held[i]) : add_products(shorts[v], input, held[i]);
        } else {
          const int32_t* weights = cursor.weight_word(v, s);
          s == 0 ? set_products(shorts[v], input, weights) : add_products(shorts[v], input, weights);
        }
      }
    }
    TIDL_EACH(v, kVectors) add_widened(tile.sums[r][v], shorts[v]);
  }
  cursor.advance(kWords);
}

template <int kDepth>
struct BoundedWords {
  static constexpr int rows(int vectors) { return vectors > 2 ? 6 - vectors : 4; }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add(Cursor<kRows, kVectors>& cursor, int words, Tile<kRows, kVectors>& tile) {
    while ((words -= kDepth) >= 0) {
      asm("" : "+r"(words));  // Keeps the compiler from preparing a trip count, which short segments cannot repay.
      cursor.fetch_ahead(32);
      add_block<kDepth>(cursor, tile);
    }
    if (words == -kDepth) return;
    if (kDepth > 3 && words == 3 - kDepth) return add_block<3>(cursor, tile);
    if (kDepth > 2 && words == 2 - kDepth) return add_block<2>(cursor, tile);
    if (kDepth > 1) add_block<1>(cursor, tile);
  }
};

}  // namespace

void product_u8(const Product& product, const Epilogue& epilogue) {
  if (product.depth == 1) return multiply<BoundedWords<1>>(product, epilogue);
  if (product.depth == 2) return multiply<BoundedWords<2>>(product, epilogue);
  multiply<BoundedWords<4>>(product, epilogue);  // Deeper than 4 gains little: the additions then fill the pipes.
}

}  // namespace tidl::avx2
