// Cuts a product into register tiles, and leads each tile along the segments of its rows.
#pragma once

#include "kernels/avx2/sink.h"
#include "kernels/portable/conv.h"

namespace tidl::avx2 {

constexpr int kStepBytes = 4 * kPanel;

// Rows [row, end) of one panel. The count of rows is a multiple of the tile's height.
struct Strip {
  int64_t row, end, column;
  int count;
};

// Where a tile has got to in its rows and its weights.
template <int kRows, int kVectors>
struct Cursor {
  static constexpr int kPanels = (kVectors + 1) / 2;

  [[gnu::always_inline]] Cursor(const Product& product, const Strip& strip)
      : panel(product.weights + 4 * strip.column * product.steps),
        panel_bytes(product.steps * kStepBytes),
        lookahead(reinterpret_cast<uintptr_t>(panel) + kPanels * panel_bytes) {}

  [[gnu::always_inline]] void start_tile(const int64_t* row_origins) {
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) origins[r] = row_origins[r];
    TIDL_UNROLL for (int p = 0; p < kPanels; ++p) weights[p] = panel + p * panel_bytes;
  }

  [[gnu::always_inline]] __m256i input_step(int row, int ahead) const {
    int32_t bits;
    __builtin_memcpy(&bits, input + origins[row] + 4 * ahead, sizeof bits);
    return _mm256_set1_epi32(bits);
  }

  [[gnu::always_inline]] const __m256i_u* weight_step(int vector, int ahead) const {
    return reinterpret_cast<const __m256i_u*>(weights[vector / 2] + ahead * kStepBytes) + vector % 2;
  }

  [[gnu::always_inline]] void advance(int64_t steps) {
    asm("" : "+r"(input += 4 * steps));  // Or the compiler keeps a pointer for each row, and moves them all.
    TIDL_UNROLL for (int p = 0; p < kPanels; ++p) asm("" : "+r"(weights[p] += steps * kStepBytes));
  }

  // Fetches a little of the next panel's weights. They come from far away and are used by few tiles, the first of
  // which would otherwise wait for all of them.
  [[gnu::always_inline]] void fetch_ahead(int bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(lookahead += bytes), 0, 2);
  }

  const std::byte* const panel;
  const int64_t panel_bytes;
  uintptr_t lookahead;
  const std::byte* input = nullptr;
  const std::byte* weights[kPanels] = {};
  int64_t origins[kRows] = {};
};

// Calls Kernel::run<rows, vectors>(strip, arguments...), and again for the rows that are left over.
template <class Kernel, int kRows, int kVectors, class... Arguments>
[[gnu::always_inline]] inline void tile_rows(const Strip strip, const Arguments&... arguments) {
  const int64_t whole = strip.end - static_cast<uint32_t>(strip.end - strip.row) % kRows;
  if (whole > strip.row) {
    Kernel::template run<kRows, kVectors>({strip.row, whole, strip.column, strip.count}, arguments...);
  }
  if (whole < strip.end) Kernel::template run<1, kVectors>({whole, strip.end, strip.column, strip.count}, arguments...);
}

// Tiles two panels wide and half as high need fewer instructions, which counts most where another thread shares the
// core. The partial panel goes first, for the reason given at for_each_panel.
template <class Kernel, int kRows, class... Arguments>
void tile_block(int64_t rows, int64_t columns, const Arguments&... arguments) {
  const int64_t whole = columns / kPanel * kPanel;
  const int rest = static_cast<int>(columns - whole);
  if (rest > kLanes) tile_rows<Kernel, kRows, 2>({0, rows, whole, rest}, arguments...);
  if (rest > 0 && rest <= kLanes) tile_rows<Kernel, kRows, 1>({0, rows, whole, rest}, arguments...);
  int64_t column = 0;
  for (; column + 2 * kPanel <= whole; column += 2 * kPanel) {
    tile_rows<Kernel, kRows / 2, 4>({0, rows, column, 2 * kPanel}, arguments...);
  }
  for (; column < whole; column += kPanel) tile_rows<Kernel, kRows, 2>({0, rows, column, kPanel}, arguments...);
}

// A kernel for tile_block. Steps::add(cursor, steps, tile) adds one segment. `kWide` is for a sink with offset_highs.
template <class Steps, bool kWide = false>
struct ProductToSink {
  template <int kRows, int kVectors>
  [[gnu::noinline]] static void run(const Strip strip, const Product& product, const Sink& sink) {
    PanelConstants<kVectors> constants(sink, strip.column);
    PanelSink output(constants, sink, strip.row, strip.column, strip.count, product.columns);
    Cursor<kRows, kVectors> cursor(product, strip);
    const std::byte* const input = product.input;
    const Segment *const first = product.segments, *const last = first + product.segment_count;
    const int64_t *origins = product.origins + strip.row, *const end = product.origins + strip.end;
    do {
      cursor.start_tile(origins);
      Tile tile = output.template start<kRows>();
      Tile<kRows, kVectors> highs;
      if (kWide) highs.clear_in_memory();
      const Segment* segment = first;
      do {
        cursor.input = input + segment->offset;
        Steps::add(cursor, segment->steps, tile);
        if (kWide && segment->carry) tile.carry_into(highs);
      } while (++segment != last);
      if (kWide) {
        output.take_wide(tile, kRows, [&](int r, int v) { return I32(highs.sums[r][v]); });
      } else {
        output.take(tile);
      }
    } while ((origins += kRows) != end);
  }
};

}  // namespace tidl::avx2
