#include "kernels/avx2/tiles.h"

namespace tidl::avx2 {
namespace {

constexpr int kTileRows = 6;

template <int kRows, int kVectors>
[[gnu::always_inline]] inline void add_segment(const Product& product, int64_t row, const Segment& segment,
                                               const std::byte*& weights, Tile<kRows, kVectors>& tile) {
  const std::byte* rows[kRows];
  TIDL_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = product.input + product.origins[row + r];
  int64_t at = segment.offset;
  const int64_t end = at + 4 * int64_t{segment.steps};
  do {
    __m256i columns[kVectors];
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      columns[v] = load_bits(weights + 32 * v);
      settle(columns[v]);
    }
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      const __m256i input = broadcast_step(rows[r] + at);
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) add_pairs(tile.sums[r][v], input, columns[v]);
    }
    weights += kStepBytes;
  } while ((at += 4) != end);
}

struct ProductToSink {
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void run(const Place& place, const Product& product, const Sink& sink) {
    const std::byte* weights = product.weights + 4 * place.column * product.steps;
    Tile<kRows, kVectors> tile;
    tile.start(sink.offsets + place.column);
    I32 highs[kRows][kVectors];
    if (sink.offset_highs) {
      TIDL_UNROLL for (int i = 0; i < kRows * kVectors; ++i) highs[i / kVectors][i % kVectors] = splat(0);
    }
    asm volatile("" : "+m"(highs));
    const Segment* segment = product.segments;
    do {
      add_segment(product, place.row, *segment, weights, tile);
      if (!segment->carry) continue;
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
          highs[r][v] += I32(tile.sums[r][v]) >> 16;
          tile.sums[r][v] = _mm256_blend_epi16(tile.sums[r][v], _mm256_setzero_si256(), 0xaa);
          asm volatile("" : "+m"(highs[r][v]), "+x"(tile.sums[r][v]));
        }
      }
    } while (++segment != product.segments + product.segment_count);
    tile.emit(sink, place, [&](int r, int v) { return highs[r][v]; });
  }
};

struct ProductToSums {
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void run(const Place& place, const Product& product, int32_t* sums, int64_t pitch) {
    const std::byte* weights = product.weights + 4 * place.column * product.steps;
    Tile<kRows, kVectors> tile = {};
    add_segment(product, place.row, product.segments[0], weights, tile);
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      int32_t* target = sums + (place.row + r) * pitch + place.column;
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) store_bits(target + v * kLanes, tile.sums[r][v]);
    }
  }
};

struct SumsToSink {
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void run(const Place& place, const int32_t* sums, int64_t pitch, const Sink& sink) {
    Tile<kRows, kVectors> tile;
    tile.start(sink.offsets + place.column);
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      const int32_t* source = sums + (place.row + r) * pitch + place.column;
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        tile.sums[r][v] = _mm256_add_epi32(tile.sums[r][v], load_bits(source + v * kLanes));
      }
    }
    tile.emit_narrow(sink, place);
  }
};

}  // namespace

void product_i16(const Product& product, const Sink& sink) {
  tile_block<ProductToSink, kTileRows>(product.rows, product.columns, product, sink);
}

void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch) {
  tile_block<ProductToSums, kTileRows>(product.rows, product.columns, product, sums, pitch);
}

void drain(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Sink& sink) {
  tile_block<SumsToSink, 4>(rows, columns, sums, pitch, sink);
}

}  // namespace tidl::avx2
