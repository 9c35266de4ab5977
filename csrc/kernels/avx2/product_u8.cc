// vpmaddubsw does 32 multiplications at once, but widening its 16-bit results takes a second turn on the same two
// pipes. The weights' bound lets `depth` results be added first, for a peak of 64 * depth / (depth + 1) per cycle.
#include "kernels/avx2/tiles.h"

namespace tidl::avx2 {
namespace {

// Adds up to kDepth steps to the rows [kFirst, kFirst + kCount) of a tile, through 16-bit sums.
template <int kDepth, int kFirst, int kCount, int kRows, int kVectors>
[[gnu::always_inline]] inline void add_steps(const std::byte* const (&rows)[kRows], int64_t at,
                                             const std::byte* weights, int steps, Tile<kRows, kVectors>& tile) {
  __m256i shorts[kCount][kVectors];
  TIDL_UNROLL for (int s = 0; s < kDepth; ++s) {
    if (s > 0 && s >= steps) break;
    __m256i columns[kVectors];
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) columns[v] = load_bits(weights + s * kStepBytes + 32 * v);
    TIDL_UNROLL for (int r = 0; r < kCount; ++r) {
      const __m256i input = broadcast_step(rows[kFirst + r] + at + 4 * s);
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const __m256i products = _mm256_maddubs_epi16(input, columns[v]);
        shorts[r][v] = s == 0 ? products : _mm256_add_epi16(shorts[r][v], products);
        settle(shorts[r][v]);
      }
    }
  }
  TIDL_UNROLL for (int r = 0; r < kCount; ++r) {
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      __m256i& sums = tile.sums[kFirst + r][v];
      sums = _mm256_add_epi32(sums, _mm256_madd_epi16(shorts[r][v], _mm256_set1_epi16(1)));
      settle(sums);
    }
  }
}

template <int kDepth, int kFirst = 0, int kRows, int kVectors>
[[gnu::always_inline]] inline void add_block(const std::byte* const (&rows)[kRows], int64_t at,
                                             const std::byte* weights, int steps, Tile<kRows, kVectors>& tile) {
  // Shallow blocks keep their weights in registers. Deep ones need those for 16-bit sums, and load weights twice.
  constexpr int kWanted = kDepth <= 2 ? 1 : 4 / kVectors;
  constexpr int kCount = kRows - kFirst < kWanted ? kRows - kFirst : kWanted;
  add_steps<kDepth, kFirst, kCount>(rows, at, weights, steps, tile);
  if constexpr (kFirst + kCount < kRows) {
    if (kDepth > 2) asm volatile("" : "+r"(weights));
    add_block<kDepth, kFirst + kCount>(rows, at, weights, steps, tile);
  }
}

template <int kDepth>
struct BoundedProduct {
  template <int kRows, int kVectors>
  [[gnu::noinline]] static void run(const Strip strip, const Product& product, const Sink& sink) {
    PanelSink<kVectors> output(sink, strip.row, strip.column, strip.count, product.columns);
    const std::byte *const input = product.input, *const panel = product.weights + 4 * strip.column * product.steps;
    const Segment *const first = product.segments, *const last = first + product.segment_count;
    Lookahead next(panel, product.steps);
    for (const int64_t *origin = product.origins + strip.row, *end = product.origins + strip.end; origin != end;
         origin += kRows) {
      const std::byte* rows[kRows];
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = input + origin[r];
      Tile tile = output.template start<kRows>();
      const std::byte* weights = panel;
      const Segment* segment = first;
      do {
        int64_t at = segment->offset;
        int steps = segment->steps;
        for (; steps >= kDepth; steps -= kDepth, at += 4 * kDepth, weights += kDepth * kStepBytes) {
          asm("" : "+r"(steps));  // Keeps the compiler from preparing a trip count, which short segments cannot repay.
          next.fetch();
          add_block<kDepth>(rows, at, weights, kDepth, tile);
        }
        if (kDepth > 1 && steps > 0) {
          add_block<kDepth == 2 ? 1 : kDepth>(rows, at, weights, steps, tile);
          weights += steps * kStepBytes;
        }
      } while (++segment != last);
      output.take(tile);
    }
  }
};

}  // namespace

void product_u8(const Product& product, const Sink& sink) {
  switch (product.depth) {
    case 1:
      return tile_block<BoundedProduct<1>, 4>(product.rows, product.columns, product, sink);
    case 2:
      return tile_block<BoundedProduct<2>, 4>(product.rows, product.columns, product, sink);
    default:  // Deeper than 4 is no faster: the additions then fill the pipes.
      return tile_block<BoundedProduct<4>, 4>(product.rows, product.columns, product, sink);
  }
}

}  // namespace tidl::avx2
