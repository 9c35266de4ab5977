// Leads each tile of a Product along the segments of its rows. What differs between instruction sets is a class of
// Words, with:
//   rows(vectors)              the height of its tile of that width
//   add(cursor, words, tile)   adds that many words, one segment, and moves the cursor past their weights
//   rearrange(tile)            optional: exchanges a tile's order of sums with the one that `add` works in
//   spread(tile), join(tile)   optional: to and from a tile with more sums, for an `add` that no carry interrupts
#pragma once

#include "kernels/tiled/epilogue.h"

namespace tidl::TIDL_FAMILY {

constexpr int kPanelWordBytes = 4 * kPanel;

// Where a tile has got to in its rows and its weights.
template <int kRows, int kVectors>
struct Cursor {
  static constexpr int kPanels = (kVectors + kPanelVectors - 1) / kPanelVectors;

  [[gnu::always_inline]] Cursor(const Product& product, const Strip& strip)
      : panel(product.weights + 4 * strip.column * product.words),
        panel_bytes(product.words * kPanelWordBytes),
        pace(kPanels * kPanelWordBytes * kRows / static_cast<uint32_t>(product.rows)),
        lookahead(reinterpret_cast<uintptr_t>(panel) + kPanels * panel_bytes +
                  strip.row / kRows * product.words * pace) {}

  [[gnu::always_inline]] void start_tile(const int64_t* row_origins) {
    TIDL_EACH(r, kRows) origins[r] = row_origins[r];
    TIDL_EACH(p, kPanels) weights[p] = panel + p * panel_bytes;
  }

  [[gnu::always_inline]] const std::byte* row(int r) const { return input + origins[r]; }

  // A word of a row, in every lane.
  [[gnu::always_inline]] I32 input_word(int r, int ahead = 0) const {
    int32_t bits;
    __builtin_memcpy(&bits, row(r) + 4 * ahead, sizeof bits);
    return splat(bits);
  }

  [[gnu::always_inline]] const int32_t* weight_word(int vector, int ahead = 0) const {
    const std::byte* word = weights[vector / kPanelVectors] + ahead * kPanelWordBytes;
    return reinterpret_cast<const int32_t*>(word) + vector % kPanelVectors * kLanes;
  }

  [[gnu::always_inline]] void advance(int64_t words) {
    asm("" : "+r"(input += 4 * words));  // Or the compiler keeps a pointer for each row, and moves them all.
    TIDL_EACH(p, kPanels) asm("" : "+r"(weights[p] += words * kPanelWordBytes));
  }

  // Fetches a little of the next strip's weights. They come from far away and are used by few tiles, the first of
  // which would otherwise wait for all of them.
  [[gnu::always_inline]] void fetch_ahead(int bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(lookahead += bytes), 0, 2);
  }

  const std::byte* const panel;
  const int64_t panel_bytes;
  // The bytes to fetch for each word, so that the strip's tiles together fetch the whole next one.
  const uint32_t pace;
  uintptr_t lookahead;
  const std::byte* input = nullptr;
  const std::byte* weights[kPanels] = {};
  int64_t origins[kRows] = {};
};

template <class Words, class Tile>
[[gnu::always_inline]] inline void rearrange(Tile& tile) {
  if constexpr (requires { Words::rearrange(tile); }) Words::rearrange(tile);
}

template <class Words, bool kUninterrupted, class Tile, class Add>
[[gnu::always_inline]] inline void in_working_form(Tile& tile, const Add& add) {
  if constexpr (kUninterrupted && requires { Words::spread(tile); }) {
    auto spread = Words::spread(tile);
    add(spread);
    tile = Words::join(spread);
  } else {
    rearrange<Words>(tile);
    add(tile);
    rearrange<Words>(tile);
  }
}

// `kWide` is for an epilogue with offset_highs. With `kPlanes` the sums are shifted on the way, so offsets come last.
template <class Words, bool kWide, bool kPlanes>
struct ProductStrip {
  static constexpr int rows(int vectors) { return Words::rows(vectors); }

  template <int kRows, int kVectors>
  [[gnu::noinline]] static void run(const Strip strip, const Product& product, const Epilogue& epilogue) {
    StripConstants<kVectors> constants(epilogue, strip.column);
    StripEpilogue output(constants, epilogue, strip.row, strip.column, strip.count, product.columns);
    Cursor<kRows, kVectors> cursor(product, strip);
    const std::byte* const input = product.input;
    const Segment *const first = product.segments, *const last = first + product.segment_count;
    const int64_t *origins = product.origins + strip.row, *const end = product.origins + strip.end;
    do {
      cursor.start_tile(origins);
      Tile tile = kPlanes ? Tile<kRows, kVectors>{} : output.template start<kRows>();
      Tile<kRows, kVectors> highs;
      if (kWide) highs.clear_in_memory();
      in_working_form<Words, !kWide && !kPlanes>(tile, [&](auto& sums) __attribute__((always_inline)) {
        const Segment* segment = first;
        do {
          cursor.input = input + segment->offset;
          Words::add(cursor, segment->words, sums);
          if (kWide && segment->carry) sums.carry_into(highs, kPlanes ? 8 : 0);
          if (kPlanes && segment->carry) sums.shift_by_a_byte();
        } while (++segment != last);
      });
      if (kPlanes) output.add_offsets(tile);
      if (kWide) {
        rearrange<Words>(highs);
        output.take_wide(tile, kRows, [&](int r, int v) { return highs.sums[r][v]; });
      } else {
        output.take(tile);
      }
    } while ((origins += kRows) != end);
  }
};

template <class Words>
struct SumStrip {
  static constexpr int rows(int vectors) { return Words::rows(vectors); }

  template <int kRows, int kVectors>
  [[gnu::noinline]] static void run(const Strip strip, const Product& product, int32_t* sums, int64_t pitch) {
    Cursor<kRows, kVectors> cursor(product, strip);
    const std::byte* const input = product.input + product.segments->offset;
    const int words = product.segments->words;
    const int64_t *origins = product.origins + strip.row, *const end = product.origins + strip.end;
    sums += strip.row * pitch + strip.column;
    do {
      cursor.start_tile(origins);
      cursor.input = input;
      Tile<kRows, kVectors> tile = {};
      Words::add(cursor, words, tile);
      TIDL_EACH(r, kRows) {
        TIDL_EACH(v, kVectors) store(sums + v * kLanes, tile.sums[r][v]);
        sums += pitch;
      }
    } while ((origins += kRows) != end);
  }
};

struct DrainStrip {
  static constexpr int rows(int vectors) { return vectors > 4 ? 1 : vectors > 2 ? 2 : 4; }

  template <int kRows, int kVectors>
  [[gnu::noinline]] static void run(const Strip strip, const int32_t* sums, int64_t pitch, int64_t columns,
                                    const Epilogue& epilogue) {
    StripConstants<kVectors> constants(epilogue, strip.column);
    StripEpilogue output(constants, epilogue, strip.row, strip.column, strip.count, columns);
    for (int64_t row = strip.row; row < strip.end; row += kRows) {
      Tile tile = output.template start<kRows>();
      TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) {
        tile.sums[r][v] = add_wrapping(tile.sums[r][v], load(sums + (row + r) * pitch + strip.column + v * kLanes));
      }
      output.take(tile);
    }
  }
};

// The kernels of the table.
template <class Words, bool kWide = false, bool kPlanes = false>
void multiply(const Product& product, const Epilogue& epilogue) {
  tile_block<ProductStrip<Words, kWide, kPlanes>>(product.rows, product.columns, product, epilogue);
}

template <class Words, bool kPlanes = false>
void multiply_any_width(const Product& product, const Epilogue& epilogue) {
  epilogue.offset_highs ? multiply<Words, true, kPlanes>(product, epilogue)
                        : multiply<Words, false, kPlanes>(product, epilogue);
}

template <class Words>
void multiply_to_sums(const Product& product, int32_t* sums, int64_t pitch) {
  tile_block<SumStrip<Words>>(product.rows, product.columns, product, sums, pitch);
}

inline void drain_sums(const int32_t* sums, int64_t pitch, int64_t rows, int64_t columns, const Epilogue& epilogue) {
  tile_block<DrainStrip>(rows, columns, sums, pitch, columns, epilogue);
}

}  // namespace tidl::TIDL_FAMILY
