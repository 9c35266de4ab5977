#include "kernels/avx2/tiles.h"

namespace tidl::avx2 {
namespace {

constexpr int kTileRows = 6;

struct ShortSteps {
  template <int kSteps, int kRows, int kVectors>
  [[gnu::always_inline]] static void add_block(Cursor<kRows, kVectors>& cursor, Tile<kRows, kVectors>& tile) {
    TIDL_UNROLL for (int s = 0; s < kSteps; ++s) {
      // A full tile leaves two registers for weights.
      constexpr int kHeld = kRows == 1 ? 0 : kVectors < 2 ? kVectors : 2;
      __m256i held[kHeld + 1];
      TIDL_UNROLL for (int v = 0; v < kHeld; ++v) held[v] = *cursor.weight_step(v, s);
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
        const __m256i input = cursor.input_step(r, s);
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
          __m256i& sums = tile.sums[r][v];
          v < kHeld ? add_pairs(sums, input, held[v]) : add_pairs(sums, input, cursor.weight_step(v, s));
        }
      }
    }
    cursor.advance(kSteps);
  }

  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void add(Cursor<kRows, kVectors>& cursor, int steps, Tile<kRows, kVectors>& tile) {
    while ((steps -= 2) >= 0) {
      asm("" : "+r"(steps));  // Keeps the compiler from preparing a trip count, which short segments cannot repay.
      cursor.fetch_ahead(64);
      add_block<2>(cursor, tile);
    }
    if (steps == -1) add_block<1>(cursor, tile);
  }
};

struct ProductToSums {
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void run(const Strip strip, const Product& product, int32_t* sums, int64_t pitch) {
    Cursor<kRows, kVectors> cursor(product, strip);
    sums += strip.row * pitch + strip.column;
    for (int64_t row = strip.row; row < strip.end; row += kRows) {
      cursor.start_tile(product.origins + row);
      cursor.input = product.input + product.segments->offset;
      Tile<kRows, kVectors> tile = {};
      ShortSteps::add(cursor, product.segments->steps, tile);
      TIDL_UNROLL for (int r = 0; r < kRows; ++r, sums += pitch) {
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) store_bits(sums + v * kLanes, tile.sums[r][v]);
      }
    }
  }
};

struct SumsToSink {
  template <int kRows, int kVectors>
  [[gnu::always_inline]] static void run(const Strip strip, const int32_t* sums, int64_t pitch, int64_t columns,
                                         const Sink& sink) {
    PanelConstants<kVectors> constants(sink, strip.column);
    PanelSink output(constants, sink, strip.row, strip.column, strip.count, columns);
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
    return tile_block<ProductToSink<ShortSteps, true>, kTileRows>(product.rows, product.columns, product, sink);
  tile_block<ProductToSink<ShortSteps>, kTileRows>(product.rows, product.columns, product, sink);
}

void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch) {
  tile_block<ProductToSums, kTileRows>(product.rows, product.columns, product, sums, pitch);
}

void drain(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Sink& sink) {
  tile_block<SumsToSink, 4>(rows, columns, sums, pitch, columns, sink);
}

}  // namespace tidl::avx2
