// vpmaddubsw does 32 multiplications at once, but widening its 16-bit results takes a second turn on the same two
// pipes. The weights' bound lets `depth` results be added first, for a peak of 64 * depth / (depth + 1) per cycle.
#include "kernels/avx2/tiles.h"

namespace tidl::avx2 {
namespace {

// In assembly for the reasons given at add_pairs.
[[gnu::always_inline]] inline void set_products(__m256i& shorts, __m256i input, __m256i weights) {
  asm volatile("vpmaddubsw %2, %1, %0" : "=x"(shorts) : "x"(input), "x"(weights));
}
[[gnu::always_inline]] inline void add_products(__m256i& shorts, __m256i input, __m256i weights) {
  __m256i products;
  asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(shorts), "=x"(products) : "x"(input), "x"(weights));
}
[[gnu::always_inline]] inline void set_products(__m256i& shorts, __m256i input, const __m256i_u* weights) {
  asm volatile("vpmaddubsw %2, %1, %0" : "=x"(shorts) : "x"(input), "m"(*weights));
}
[[gnu::always_inline]] inline void add_products(__m256i& shorts, __m256i input, const __m256i_u* weights) {
  __m256i products;
  asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(shorts), "=x"(products) : "x"(input), "m"(*weights));
}
[[gnu::always_inline]] inline void add_widened(__m256i& sums, __m256i shorts) {
  asm volatile("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0" : "+x"(sums), "+x"(shorts) : "x"(_mm256_set1_epi16(1)));
}

// Adds kSteps steps to a tile, a row at a time through 16-bit sums. Weights take the registers that those leave, and
// the rest are read by the multiplications themselves.
template <int kSteps, int kRows, int kVectors>
[[gnu::always_inline]] inline void add_block(Cursor<kRows, kVectors>& cursor, Tile<kRows, kVectors>& tile) {
  constexpr int kSpare = 13 - (kRows + 1) * kVectors;
  constexpr int kHeld = kRows == 1 || kVectors == 4 ? 0 : kSpare < kSteps * kVectors ? kSpare : kSteps * kVectors;
  __m256i held[kHeld + 1];
  TIDL_UNROLL for (int i = 0; i < kHeld; ++i) held[i] = *cursor.weight_step(i % kVectors, i / kVectors);
  TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
    __m256i shorts[kVectors];
    TIDL_UNROLL for (int s = 0; s < kSteps; ++s) {
      const __m256i input = cursor.input_step(r, s);
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        if (const int i = s * kVectors + v; i < kHeld) {
          s == 0 ? set_products(shorts[v], input, held[i]) : add_products(shorts[v], input, held[i]);
        } else {
          const __m256i_u* weights = cursor.weight_step(v, s);
          s == 0 ? set_products(shorts[v], input, weights) : add_products(shorts[v], input, weights);
        }
      }
    }
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) add_widened(tile.sums[r][v], shorts[v]);
  }
  cursor.advance(kSteps);
}

template <int kDepth>
struct BoundedSteps {
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add(Cursor<kRows, kVectors>& cursor, int steps, Tile<kRows, kVectors>& tile) {
    while ((steps -= kDepth) >= 0) {
      asm("" : "+r"(steps));  // Keeps the compiler from preparing a trip count, which short segments cannot repay.
      cursor.fetch_ahead(32);
      add_block<kDepth>(cursor, tile);
    }
    if (steps == -kDepth) return;
    if (kDepth > 3 && steps == 3 - kDepth) return add_block<3>(cursor, tile);
    if (kDepth > 2 && steps == 2 - kDepth) return add_block<2>(cursor, tile);
    if (kDepth > 1) add_block<1>(cursor, tile);
  }
};

template <int kDepth>
void multiply(const Product& product, const Sink& sink) {
  tile_block<ProductToSink<BoundedSteps<kDepth>>, 4>(product.rows, product.columns, product, sink);
}

}  // namespace

void product_u8(const Product& product, const Sink& sink) {
  if (product.depth == 1) return multiply<1>(product, sink);
  if (product.depth == 2) return multiply<2>(product, sink);
  multiply<4>(product, sink);  // Deeper than 4 gains little: the additions then fill the pipes.
}

}  // namespace tidl::avx2
