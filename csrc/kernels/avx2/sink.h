// The end of every AVX2 convolution kernel: from a tile of sums in registers to floats or codes in memory.
#pragma once

#include "kernels/conv.h"
#include "vec.h"

#define TIDL_UNROLL _Pragma("GCC unroll 16")

namespace tidl::avx2 {

inline __m256i load_bits(const void* source) { return _mm256_loadu_si256(static_cast<const __m256i_u*>(source)); }
inline void store_bits(void* target, __m256i bits) { _mm256_storeu_si256(static_cast<__m256i_u*>(target), bits); }
inline __m256i load_twice(const void* source) {
  return _mm256_broadcastsi128_si256(_mm_loadu_si128(static_cast<const __m128i_u*>(source)));
}

// sums += the products of neighbouring 16-bit lanes. Given intrinsics, GCC reorders the additions and spills, copies
// the sums between registers, and loads an operand anew for each use. Full tiles lose a tenth of their speed to that.
[[gnu::always_inline]] inline void add_pairs(__m256i& sums, __m256i a, __m256i b) {
  __m256i products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=x"(products) : "x"(a), "x"(b));
}
[[gnu::always_inline]] inline void add_pairs(__m256i& sums, __m256i a, const __m256i_u* b) {
  __m256i products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=x"(products) : "x"(a), "m"(*b));
}

[[gnu::always_inline]] inline void store_codes(uint8_t* target, __m128i codes, int count) {
  if (count == kPanel) return _mm_storeu_si128(reinterpret_cast<__m128i_u*>(target), codes);
  if (count & 8) {
    _mm_storeu_si64(target, codes);
    codes = _mm_unpackhi_epi64(codes, codes);
  }
  if (count & 4) {
    _mm_storeu_si32(target + (count & 8), codes);
    codes = _mm_srli_epi64(codes, 32);
  }
  if (count & 2) {
    _mm_storeu_si16(target + (count & 12), codes);
    codes = _mm_srli_epi64(codes, 16);
  }
  if (count & 1) target[count - 1] = static_cast<uint8_t>(_mm_cvtsi128_si32(codes));
}

template <int kRows, int kVectors>
struct Tile {
  __m256i sums[kRows][kVectors];

  // For a tile of carries, which are rarely needed and have no registers.
  [[gnu::always_inline]] void clear_in_memory() {
    TIDL_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = _mm256_setzero_si256();
    asm volatile("" : "+m"(sums));
  }

  [[gnu::always_inline]] void carry_into(Tile& highs) {
    TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
        highs.sums[r][v] = _mm256_add_epi32(highs.sums[r][v], _mm256_srai_epi32(sums[r][v], 16));
        sums[r][v] = _mm256_blend_epi16(sums[r][v], _mm256_setzero_si256(), 0xaa);
        asm volatile("" : "+m"(highs.sums[r][v]), "+x"(sums[r][v]));
      }
    }
  }
};

// A Sink's numbers for one panel, on the stack, where reaching them takes no register.
template <int kVectors>
struct PanelConstants {
  [[gnu::always_inline]] PanelConstants(const Sink& sink, int64_t column) {
    const auto copy = [&](auto& target, const auto* source) {
      TIDL_UNROLL for (int v = 0; v < kVectors; ++v) target[v] = load(source + column + v * kLanes);
    };
    copy(offsets, sink.offsets), copy(scales, sink.scales), copy(biases, sink.biases);
    if (sink.offset_highs) copy(offset_highs, sink.offset_highs);
    if (sink.residual) copy(residual_scales, sink.residual_scales);
    if (!sink.clamps) return;
    copy(highs, sink.highs);
    lows = kVectors == 4 ? load_bits(sink.lows + column) : load_twice(sink.lows + column);
  }

  // Has the compiler load them afresh. It would rather hold them in registers, and spill those around every tile.
  [[gnu::always_inline]] void forget() { asm volatile("" : "+m"(*this)); }

  I32 offsets[kVectors], offset_highs[kVectors];
  F32 scales[kVectors], biases[kVectors], highs[kVectors], residual_scales[kVectors];
  __m256i lows = {};
};

// A Sink narrowed to one panel, which takes tiles from the top down. It copies what it needs: to the compiler, every
// store of a code might change the Sink, and reading it again for each tile would cost as much as a shallow product.
template <int kVectors>
class PanelSink {
 public:
  [[gnu::always_inline]] PanelSink(PanelConstants<kVectors>& constants, const Sink& sink, int64_t row, int64_t column,
                                   int count, int64_t block_columns)
      : constants_(constants),
        count_(count),
        clamps_(sink.clamps),
        floats_(sink.values),
        plain_(!floats_ && !clamps_ && !sink.residual && count == kVectors * kLanes),
        pitch_(floats_ ? 4 * block_columns : sink.codes_pitch),
        target_((floats_ ? reinterpret_cast<uint8_t*>(sink.values + column) : sink.codes + column) + row * pitch_),
        residual_pitch_(sink.residual_pitch),
        residual_(sink.residual ? sink.residual + row * residual_pitch_ + column : nullptr) {}

  template <int kRows>
  [[gnu::always_inline]] Tile<kRows, kVectors> start() const {
    Tile<kRows, kVectors> tile;
    constants_.forget();
    TIDL_UNROLL for (int i = 0; i < kRows * kVectors; ++i) tile.sums[i / kVectors][i % kVectors] =
        __m256i(constants_.offsets[i % kVectors]);
    return tile;
  }

  // Stores the tile's first `rows` rows.
  template <int kRows>
  [[gnu::always_inline]] void take(const Tile<kRows, kVectors>& tile, int rows = kRows) {
    write<kRows>(rows, [&](int r, int v) { return to_float(I32(tile.sums[r][v])); });
  }

  // For a sink with offset_highs. `high(r, v)` is what was carried out of a sum, in units of 65536.
  template <int kRows, class High>
  [[gnu::always_inline]] void take_wide(const Tile<kRows, kVectors>& tile, int rows, const High& high) {
    write<kRows>(rows, [&](int r, int v) {
      const I32 sum = I32(tile.sums[r][v]);
      const I32 upper = (sum >> 16) + high(r, v) + constants_.offset_highs[v];
      return fma(to_float(upper), splat(65536.0f), to_float(sum & 0xffff));
    });
  }

  // Goes back by some rows, and then on by so many bytes of the target and of the residual.
  [[gnu::always_inline]] void move(int64_t bytes, int64_t residual_bytes, int rows_back) {
    target_ += bytes - rows_back * pitch_;
    residual_ += residual_bytes - rows_back * residual_pitch_;
  }

 private:
  template <int kRows, class Total>
  [[gnu::always_inline]] void write(int rows, const Total& total) {
    constants_.forget();
    F32 values[kRows][kVectors];
    TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
        values[r][v] = fma(total(r, v), constants_.scales[v], constants_.biases[v]);
      }
    }
    if (__builtin_expect(plain_, true)) return store_tile(values, rows, kVectors * kLanes, false);
    if (floats_) {
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
        if (r >= rows) break;
        float* const target = reinterpret_cast<float*>(next_row());
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) store(target + v * kLanes, values[r][v]);
      }
      return;
    }
    if (residual_) {
      TIDL_UNROLL for (int r = 0; r < kRows; ++r, residual_ += residual_pitch_) {
        if (r >= rows) break;
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) {
          values[r][v] = fma(to_float(load(residual_ + v * kLanes)), constants_.residual_scales[v], values[r][v]);
        }
      }
    }
    if (__builtin_expect(clamps_, false)) {
      TIDL_UNROLL for (int r = 0; r < kRows; ++r) {
        TIDL_UNROLL for (int v = 0; v < kVectors; ++v) values[r][v] = min(values[r][v], constants_.highs[v]);
      }
    }
    int count = count_;
    asm volatile("" : "+r"(count));  // Or every strip would first work out how to store each size of remainder.
    store_tile(values, rows, count, true);
  }

  // A value too far below zero converts to the lowest integer, which packing then saturates like any other.
  template <int kRows>
  [[gnu::always_inline]] void store_tile(const F32 (&values)[kRows][kVectors], int rows, int count, bool raise) {
    const auto shorts = [&](int r, int v) {
      return _mm256_packs_epi32(__m256i(to_int(values[r][v])), __m256i(to_int(values[r][(v + 1) % kVectors])));
    };
    const auto bytes = [&](__m256i first, __m256i second) {
      const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
      const __m256i codes = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(first, second), order);
      return raise ? _mm256_max_epu8(codes, constants_.lows) : codes;
    };
    TIDL_UNROLL for (int r = 0; r < kRows; r += kVectors == 4 ? 1 : 2) {
      if (r >= rows) break;
      if constexpr (kVectors == 4) {
        store_bits(next_row(), bytes(shorts(r, 0), shorts(r, 2)));
      } else {
        const __m256i both = bytes(shorts(r, 0), shorts(r + 1 < kRows ? r + 1 : r, 0));
        store_codes(next_row(), _mm256_castsi256_si128(both), count);
        if (r + 1 < kRows && r + 1 < rows) store_codes(next_row(), _mm256_extracti128_si256(both, 1), count);
      }
    }
  }

  [[gnu::always_inline]] uint8_t* next_row() {
    uint8_t* const row = target_;
    target_ += pitch_;
    asm("" : "+r"(target_));  // Or the compiler keeps a pointer for each row, and spills them.
    return row;
  }

  PanelConstants<kVectors>& constants_;
  const int count_;
  const bool clamps_, floats_, plain_;
  const int64_t pitch_;  // In bytes.
  uint8_t* target_;
  const int64_t residual_pitch_;
  const uint8_t* residual_;
};

}  // namespace tidl::avx2
