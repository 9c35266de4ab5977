// vpmaddubsw does 32 multiplications at once, but widening its 16-bit results takes a second turn on the same two
// pipes. The weights' bound lets `depth` results be added first, for a peak of 64 * depth / (depth + 1) per cycle.
#include "kernels/avx2/tiles.h"

namespace tidl::avx2 {
namespace {

template <int kDepth>
struct BoundedProduct {
  // Adds one step to the 16-bit sums, or starts them with it.
  template <bool kFirst, int kRows, int kVectors>
  [[gnu::always_inline]] static void add_step(const std::byte* const (&rows)[kRows], int64_t at,
                                              const std::byte* weights, __m256i (&shorts)[kRows][kVectors]) {
    __m256i columns[kVectors];
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      columns[v] = load_bits(weights + 32 * v);
      settle(columns[v]);
    }
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      const __m256i input = broadcast_step(rows[r] + at);
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const __m256i products = _mm256_maddubs_epi16(input, columns[v]);
        shorts[r][v] = kFirst ? products : _mm256_add_epi16(shorts[r][v], products);
        settle(shorts[r][v]);
      }
    }
  }

  // Up to two steps fit the registers beside the 32-bit sums, a row at a time.
  template <int kSteps, int kRows, int kVectors>
  [[gnu::always_inline]] static void add_shallow(const std::byte* const (&rows)[kRows], int64_t at,
                                                 const std::byte* weights, Tile<kRows, kVectors>& tile) {
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      __m256i inputs[kSteps];
      TIDL_UNROLL for (int s = 0; s < kSteps; ++s) inputs[s] = broadcast_step(rows[r] + at + 4 * s);
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        __m256i shorts = _mm256_maddubs_epi16(inputs[0], load_bits(weights + 32 * v));
        if (kSteps > 1) {
          const __m256i columns = load_bits(weights + kStepBytes + 32 * v);
          shorts = _mm256_add_epi16(shorts, _mm256_maddubs_epi16(inputs[kSteps - 1], columns));
        }
        add_pairs(tile.sums[r][v], shorts, _mm256_set1_epi16(1));
      }
    }
  }

  // With more, the 16-bit sums take the registers, and the 32-bit ones wait in memory.
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add_deep(const std::byte* const (&rows)[kRows], int64_t at,
                                              const std::byte* weights, int steps, Tile<kRows, kVectors>& tile) {
    __m256i shorts[kRows][kVectors];
    add_step<true>(rows, at, weights, shorts);
    TIDL_UNROLL for (int s = 1; s < kDepth; ++s) {
      if (s >= steps) break;
      add_step<false>(rows, at + 4 * s, weights + s * kStepBytes, shorts);
    }
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        tile.sums[r][v] = _mm256_add_epi32(tile.sums[r][v], _mm256_madd_epi16(shorts[r][v], _mm256_set1_epi16(1)));
        asm volatile("" : "+m"(tile.sums[r][v]));
      }
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void run(const Place& place, const Product& product, const Sink& sink) {
    const std::byte* rows[kRows];
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = product.input + product.origins[place.row + r];
    const std::byte* weights = product.weights + 4 * place.column * product.steps;
    Tile<kRows, kVectors> tile;
    tile.start(sink.offsets + place.column);
    const Segment* segment = product.segments;
    do {
      int64_t at = segment->offset;
      int steps = segment->steps;
      for (; steps >= kDepth; steps -= kDepth, at += 4 * kDepth, weights += kDepth * kStepBytes) {
        if constexpr (kDepth > 2) {
          add_deep(rows, at, weights, kDepth, tile);
        } else {
          add_shallow<kDepth>(rows, at, weights, tile);
        }
      }
      if (steps) {
        if constexpr (kDepth > 2) {
          add_deep(rows, at, weights, steps, tile);
        } else {
          add_shallow<1>(rows, at, weights, tile);
        }
        weights += steps * kStepBytes;
      }
    } while (++segment != product.segments + product.segment_count);
    tile.emit_narrow(sink, place);
  }
};

}  // namespace

void product_u8(const Product& product, const Sink& sink) {
  switch (product.depth) {
    case 1:
      return tile_block<BoundedProduct<1>, 4>(product.rows, product.columns, product, sink);
    case 2:
      return tile_block<BoundedProduct<2>, 4>(product.rows, product.columns, product, sink);
    case 4:
      return tile_block<BoundedProduct<4>, 4>(product.rows, product.columns, product, sink);
    default:
      return tile_block<BoundedProduct<8>, 4>(product.rows, product.columns, product, sink);
  }
}

}  // namespace tidl::avx2
