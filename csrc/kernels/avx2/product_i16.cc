#include "kernels/avx2/tiles.h"

namespace tidl::avx2 {
namespace {

constexpr int kTileRows = 6;

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void add_step(const std::byte* const (&rows)[kRows], int64_t at, const std::byte* weights,
                                            Tile<kRows, kVectors>& tile) {
  __m256i columns[kVectors];
  TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
    columns[v] = load_bits(weights + 32 * v);
    settle(columns[v]);
  }
  TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
    const __m256i input = broadcast_step(rows[r] + at);
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) add_pairs(tile.sums[r][v], input, columns[v]);
  }
}

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void add_segment(const std::byte* const (&rows)[kRows], const Segment& segment,
                                               const std::byte*& weights, Lookahead& next,
                                               Tile<kRows, kVectors>& tile) {
  int64_t at = segment.offset;
  const int64_t end = at + 4 * int64_t{segment.steps};
  do {
    next.fetch();
    add_step(rows, at, weights, tile);
    weights += kStepBytes;
  } while ((at += 4) != end);
}

template <bool kWide>
struct ProductToSink {
  template <int kRows, int kVectors>
  [[gnu::noinline]] static void run(const Strip strip, const Product& product, const Sink& sink) {
    PanelSink<kVectors> output(sink, strip.row, strip.column, strip.count, product.columns);
    const std::byte *const input = product.input, *const panel = product.weights + 4 * strip.column * product.steps;
    const Segment *const first = product.segments, *const last = first + product.segment_count;
    Lookahead next(panel, product.steps);
    for (int64_t row = strip.row; row < strip.end; row += kRows) {
      const std::byte* rows[kRows];
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = input + product.origins[row + r];
      Tile tile = output.template start<kRows>();
      I32 highs[kRows][kVectors];
      TIDL_UNROLL for (int i = 0; kWide && i < kRows * kVectors; ++i) highs[i / kVectors][i % kVectors] = splat(0);
      if (kWide) asm volatile("" : "+m"(highs));
      const std::byte* weights = panel;
      const Segment* segment = first;
      do {
        add_segment(rows, *segment, weights, next, tile);
        if (kWide && segment->carry) carry(tile, highs);
      } while (++segment != last);
      if (kWide) {
        output.take_wide(tile, kRows, [&](int r, int v) { return highs[r][v]; });
      } else {
        output.take(tile);
      }
    }
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void carry(Tile<kRows, kVectors>& tile, I32 (&highs)[kRows][kVectors]) {
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        highs[r][v] += I32(tile.sums[r][v]) >> 16;
        tile.sums[r][v] = _mm256_blend_epi16(tile.sums[r][v], _mm256_setzero_si256(), 0xaa);
        asm volatile("" : "+m"(highs[r][v]), "+x"(tile.sums[r][v]));
      }
    }
  }
};

struct ProductToSums {
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void run(const Strip strip, const Product& product, int32_t* sums, int64_t pitch) {
    const std::byte* const panel = product.weights + 4 * strip.column * product.steps;
    Lookahead next(panel, product.steps);
    for (int64_t row = strip.row; row < strip.end; row += kRows) {
      const std::byte* rows[kRows];
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = product.input + product.origins[row + r];
      const std::byte* weights = panel;
      Tile<kRows, kVectors> tile = {};
      add_segment(rows, product.segments[0], weights, next, tile);
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
        int32_t* target = sums + (row + r) * pitch + strip.column;
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) store_bits(target + v * kLanes, tile.sums[r][v]);
      }
    }
  }
};

struct SumsToSink {
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void run(const Strip strip, const int32_t* sums, int64_t pitch, int64_t columns,
                                         const Sink& sink) {
    PanelSink<kVectors> output(sink, strip.row, strip.column, strip.count, columns);
    for (int64_t row = strip.row; row < strip.end; row += kRows) {
      Tile tile = output.template start<kRows>();
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
        const int32_t* source = sums + (row + r) * pitch + strip.column;
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
          tile.sums[r][v] = _mm256_add_epi32(tile.sums[r][v], load_bits(source + v * kLanes));
        }
      }
      output.take(tile);
    }
  }
};

}  // namespace

void product_i16(const Product& product, const Sink& sink) {
  if (sink.offset_highs)
    return tile_block<ProductToSink<true>, kTileRows>(product.rows, product.columns, product, sink);
  tile_block<ProductToSink<false>, kTileRows>(product.rows, product.columns, product, sink);
}

void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch) {
  tile_block<ProductToSums, kTileRows>(product.rows, product.columns, product, sums, pitch);
}

void drain(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Sink& sink) {
  tile_block<SumsToSink, 4>(rows, columns, sums, pitch, columns, sink);
}

}  // namespace tidl::avx2
